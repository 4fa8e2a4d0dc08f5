import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import capbench
from capbench_tracking import records
from capbench_tracking.credentials import redacted
from capbench_tracking.store.parts import checksum
from commands import (
    QUICK,
    ROOT,
    Program,
    all_runs,
    contents,
    mlflow_client,
    numbers,
    scenario,
    write,
)
from made_up import put

pytestmark = pytest.mark.usefixtures("no_figures")

FORMAT_1 = ROOT / "tests" / "release" / "2be22bb"


def test_a_copied_or_moved_folder_resumes_without_touching_the_original(cli, store):
    cli("run", scenario("uniform"), *QUICK)
    before = contents(store)
    name = "a cöpy 50%?"
    shutil.copytree(store, name)
    elsewhere = ["--tracking-uri", name]
    assert "Running 2 trials" in cli("run", "tiny.yaml", "--seeds", 6, *QUICK, *elsewhere).err
    assert contents(store) == before
    shutil.rmtree(store)
    Path(name).rename(store)
    assert len(capbench.load().trials) == 6


def test_a_workspace_that_is_meant_for_a_server_changes_nothing_in_a_local_store(
    store, monkeypatch
):
    put({"x": {"a": [1] * 4}}, scenario="before")
    monkeypatch.setenv("MLFLOW_WORKSPACE", "team")
    put({"x": {"a": [2] * 4}}, scenario="after")
    assert capbench.load().leaderboard()["scenario"].tolist() == ["after", "before"]
    monkeypatch.setenv("MLFLOW_ENABLE_WORKSPACES", "true")
    with pytest.raises(capbench.InputError, match="only a tracking server"):
        put({"x": {"a": [3] * 4}})


def test_after_deleting_in_mlflow_the_board_opens_and_a_rerun_works(cli, store):
    table = cli("run", scenario(), *QUICK).out
    first = numbers(capbench.load().trials)
    with mlflow_client() as client:
        entry = next(run for run in all_runs(client, "entry") if run.info.run_name == "uniform")
        client.delete_run(entry.info.run_id)
    assert "uniform is not ranked: lacks 4 of 4" in cli("leaderboard").out
    assert "Running 4 trials" in cli("run", "tiny.yaml", *QUICK).err
    with mlflow_client() as client:
        client.delete_experiment(entry.info.experiment_id)
    assert "has no results" in cli("leaderboard", status=2).err
    assert cli("run", "tiny.yaml", *QUICK).out[:200] == table[:200]
    assert numbers(capbench.load().trials) == first


@pytest.mark.parametrize("where", ["experiment", "request", "part"])
def test_a_newer_format_is_refused(cli, store, where):
    experiment = put({"x": {"a": [1] * 4}})
    if where == "experiment":
        experiment.tag("capbench.format", "3")
    elif where == "request":
        path = next(store.rglob("request.json"))
        path.write_text(json.dumps({"format": 3}))
        (run,) = experiment.runs({"capbench.kind": "request"})
        run.log(tags={"capbench.checksum": checksum(path.read_bytes())})
    else:
        path = next(store.rglob("*.parquet"))
        pq.write_table(pq.read_table(path).replace_schema_metadata({"capbench.format": "3"}), path)
        path.rename(path.with_stem(f"1-0_3-{checksum(path.read_bytes())}"))
    assert "is in format 3" in cli("leaderboard", status=1).err


def test_a_part_that_is_cut_short_is_passed_over_and_run_again(cli, store):
    cli("run", scenario("uniform"), *QUICK)
    for part in store.rglob("trials/*.parquet"):
        part.write_bytes(part.read_bytes()[:100])
    assert "damaged part" in cli("leaderboard").err
    assert "Running 4 trials" in cli("run", "tiny.yaml", *QUICK).err


def test_a_stored_request_opens_after_a_later_release_has_added_fields(tmp_path):
    later = Path(records.__file__).read_text()
    later = later.replace("frozen=True, kw_only=True)", "frozen=True, kw_only=True)  # record")
    later = re.sub(r"(?s)(# record.*?\"\"\"\n\n)", r"\1    added: int = 7\n", later)
    shutil.unpack_archive(FORMAT_1 / "store.tar.xz", tmp_path, filter="data")
    texts = (path.read_text() for path in tmp_path.rglob("request.json"))
    stored = next(text for text in texts if "theorem" in text)
    write("later.py", later)
    request = runpy.run_path("later.py")["Request"].from_json(stored)
    bounds = [bound for setting in request.settings for bound in setting.bounds]
    parts = [request, request.settings[0], bounds[0], request.policies[0]]
    assert [part.added for part in parts] == [7] * 4
    # And this release passes over what the later one wrote.
    again = records.Request.from_json(request.to_json())
    assert again == records.Request.from_json(stored)


@pytest.mark.slow
def test_runs_started_at_once_on_a_new_store_count_nothing_twice():
    scenario("uniform"), scenario("uniform", path="other.yaml")
    names = ["tiny.yaml", "tiny.yaml", "other.yaml"]
    for program in [Program("run", name, "--backend", "local") for name in names]:
        program.wait()
    board = capbench.load().leaderboard()
    assert board[["scenario", "seeds"]].to_numpy().tolist() == [["other", 4], ["tiny", 4]]
    with mlflow_client() as client:
        assert len(all_runs(client, "trial")) == 8
        assert {run.info.status for run in all_runs(client)} == {"FINISHED"}


def test_credentials_are_redacted(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2hunter2")
    monkeypatch.setenv("MAX_TOKENS", "100000")
    text = "postgresql://me:p@ss@db/x?password=abc&a=1 hunter2hunter2 100000 me@example.org"
    assert redacted(text) == "postgresql://***@db/x?password=***&a=1 *** 100000 me@example.org"


@pytest.mark.parametrize(
    ("uri", "status", "message"),
    [
        ("file:///tmp/mlruns", 2, "file store is not supported"),
        ("localhost:5000", 2, "Did you mean http://localhost:5000"),
        ("http://me:s3cret-word@127.0.0.1:1", 1, "http://***@127.0.0.1:1: Connection refused"),
        ("sqlite:///tiny.yaml", 1, "file is not a database"),
    ],
)
def test_a_store_that_cannot_be_used_gets_one_line(cli, uri, status, message):
    error = cli("run", scenario(), *QUICK, "--tracking-uri", uri, status=status).err
    assert message in error
    assert error.count("\n") == 1


def test_a_missing_driver_names_its_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    uri = "postgresql+psycopg://lab@127.0.0.1:1/lab"
    assert "pip install '.[postgres]'" in cli("leaderboard", "--tracking-uri", uri, status=1).err
