"""A real tracking server, behind a proxy that fails in the ways that networks do."""

import sqlite3
from contextlib import closing

import boto3
import pytest
from botocore.config import Config

import capbench
from capbench_tracking.errors import StoreError
from capbench_tracking.store.connection import Connection
from capbench_tracking.store.location import Location
from commands import QUICK, all_runs, mlflow_client, scenario, write
from proxy import LOST, proxy

pytestmark = pytest.mark.slow
JSON_500 = (500, b'{"error_code": "INTERNAL_ERROR", "message": "a bad moment"}')


@pytest.fixture(autouse=True)
def _own_project(monkeypatch, tmp_path):
    monkeypatch.setenv("CAPBENCH_PROJECT", tmp_path.name)


def on(word, fates):
    fates = iter(fates)
    return lambda path: next(fates, None) if word in path else None


def test_a_lost_reply_to_creating_a_run_makes_no_second_run(cli, server):
    with proxy(server.url, on("runs/create", [LOST] * 3)) as url:
        with mlflow_client(server.url) as client:
            others = {run.info.run_id for run in all_runs(client)}
        cli("run", scenario("uniform"), "--seeds", 1, "--backend", "local", "--tracking-uri", url)
    with mlflow_client(server.url) as client:
        runs = [run for run in all_runs(client) if run.info.run_id not in others]
        assert sorted(run.data.tags["capbench.kind"] for run in runs) == [
            "entry",
            "request",
            "row",
            "trial",
        ]
        assert {run.info.status for run in runs} == {"FINISHED"}
        assert "regret" in all_runs(client, "trial")[0].data.metrics


@pytest.mark.parametrize("word", ["runs/search", "trials/"])
def test_a_server_error_is_retried(cli, server, word):
    with proxy(server.url, on(word, [JSON_500, (507, b'{"message": "full"}')])) as url:
        done = cli("run", scenario("uniform"), *QUICK, "--tracking-uri", url)
    assert "The store is back" in done.err
    assert len(capbench.load(tracking_uri=server.url).trials) == 4


@pytest.mark.parametrize("word", ["runs/create", "request.json"])
@pytest.mark.parametrize(
    "fate, cause",
    [
        ((401, b"Who are you?"), "it refuses these credentials (HTTP 401)\n"),
        ((403, b'{"detail": "timed out"}'), "does not let you write to tiny (HTTP 403)."),
    ],
)
def test_a_refusal_stops_at_once_with_its_cause(cli, server, monkeypatch, word, fate, cause):
    monkeypatch.setenv("CAPBENCH_PATIENCE", "5")
    with proxy(server.url, on(word, [fate] * 99)) as url:
        error = cli("run", scenario("uniform"), *QUICK, "--tracking-uri", url, status=1).err
    assert cause in error and error.count("\n") == 1
    assert "does not answer" not in error


def test_a_server_that_hides_a_new_experiment_gets_no_second_one(cli, server):
    with proxy(
        server.url, lambda path: (200, b"{}") if "experiments/search" in path else None
    ) as url:
        error = cli(
            "run", scenario(more="name: unseen"), *QUICK, "--tracking-uri", url, status=1
        ).err
    assert "does not show the new" in error
    with mlflow_client(server.url) as client:
        assert len(client.search_experiments(filter_string="name LIKE '%unseen%'")) == 1


def test_a_request_that_is_missing_on_a_server_is_passed_over(cli, server):
    flags = ["--tracking-uri", server.url]
    cli("run", scenario("uniform"), *QUICK, *flags)
    path = max(server.folder.rglob("request.json"), key=lambda path: path.stat().st_mtime)
    path.unlink()
    assert "damaged request.json" in cli("run", "tiny.yaml", *QUICK, *flags).err


@pytest.mark.parametrize("fate", [LOST, (503, b""), (403, b"")])
def test_s3_is_tried_again_unless_it_refuses(store, fate):
    connection = Connection(Location.of(), print, create=False)
    with proxy(None, on("bucket", [fate, (200, b"")])) as url:
        s3 = boto3.client(
            "s3",
            "made-up-1",
            endpoint_url=url,
            aws_access_key_id="made-up",
            aws_secret_access_key="made-up",
            config=Config(retries={"total_max_attempts": 1}, defaults_mode="legacy"),
        )
        if fate != (403, b""):
            reply = connection.call(s3.put_object, Bucket="bucket", Key="k", Body=b"")
            assert reply["ResponseMetadata"]["HTTPStatusCode"] == 200
            return
        with pytest.raises(StoreError, match="refuses these credentials"):
            connection.call(s3.put_object, Bucket="bucket", Key="k", Body=b"")


def test_a_locked_database_is_waited_for_and_words_in_a_message_decide_nothing(store):
    def write(query):
        with closing(sqlite3.connect(store / "mlflow.db", timeout=0)) as database:
            return database.execute(query).rowcount

    with closing(sqlite3.connect(store / "mlflow.db")) as other:
        said = []
        connection = Connection(
            Location.of(), lambda text: (said.append(text), other.rollback()), create=False
        )
        other.execute("BEGIN EXCLUSIVE")
        assert connection.call(write, "DELETE FROM tags") == 0
    assert "database is locked" in said[0]
    connection.patience = 2
    with pytest.raises(StoreError, match=r"no such table: timed out$"):
        connection.call(write, "DELETE FROM [timed out]")


def test_a_default_entry_in_netrc_does_not_displace_our_token(cli, monkeypatch):
    monkeypatch.setenv("NETRC", str(write("netrc", "default login a password b").resolve()))
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "right")
    with proxy(None, lambda path: (200, b"{}"), wants={"Authorization": "Bearer right"}) as url:
        assert "has no results" in cli("leaderboard", "--tracking-uri", url, status=2).err
