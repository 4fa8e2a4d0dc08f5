"""Servers as people set them up: with their own artifact folders, with S3, and with logins."""

import os
import shutil
from pathlib import Path

import pytest
import requests

import capbench
from aws import moto_on_loopback
from commands import QUICK, all_runs, mlflow_client, numbers, plugin, scenario, write
from hosts import why_not
from tracking_server import TrackingServer

pytestmark = pytest.mark.usefixtures("no_figures")

TOUCHES = "open('played', 'w').close()"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "server").mkdir()
    return tmp_path / "server"


@pytest.mark.slow
def test_a_server_that_has_clients_write_to_their_own_disks_is_refused(cli, folder, empty_store):
    if reason := why_not():
        pytest.skip(reason)
    root = write("artifacts/.keep", "").parent.resolve()
    own_disk = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {root}; exec "$@"', "sh"]
    plugin(init=TOUCHES), scenario("mine.py")
    flags = ["--default-artifact-root", str(root)]
    with TrackingServer(folder, empty_store, *flags, via=own_disk) as server:
        error = cli("run", "tiny.yaml", "--force", "--tracking-uri", server.url, status=1).err
        assert "--artifacts-destination FOLDER" in error and error.count("\n") == 1
        assert not Path("played").exists() and not list(root.rglob("probe"))
        with mlflow_client(server.url) as client:
            assert [each.name for each in client.search_experiments()] == ["Default"]
    # On a disk that both have, the same server works.
    with TrackingServer(folder, Path(shutil.copytree(folder, "kept")), *flags) as server:
        cli("run", "tiny.yaml", *QUICK, "--tracking-uri", server.url)
        with mlflow_client(server.url) as client:
            assert client.get_experiment_by_name("tiny") and not all_runs(client, "probe")


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--artifacts-destination", "--default-artifact-root"])
def test_artifacts_in_s3(cli, folder, empty_store, store, monkeypatch, flag):
    import boto3

    with moto_on_loopback(monkeypatch):
        bucket = flag.strip("-")
        boto3.client("s3").create_bucket(Bucket=bucket)
        with TrackingServer(folder, empty_store, flag, f"s3://{bucket}/a") as server:
            at = ["--tracking-uri", server.url]
            cli("run", scenario(), "--seeds", 2, "--backend", "local", *at)
            assert "Running 4 trials" in cli("run", "tiny.yaml", *QUICK, *at).err
            found = capbench.load(tracking_uri=server.url).trials
        keys = [each["Key"] for each in boto3.client("s3").list_objects(Bucket=bucket)["Contents"]]
    assert sum("/trials/" in key for key in keys) >= 4 and not list(Path().rglob("*.parquet"))
    assert numbers(found) == numbers(capbench.run("tiny.yaml", backend="local").trials)


@pytest.mark.slow
def test_a_second_user_hears_at_once_how_to_go_on(cli, folder, empty_store, monkeypatch):
    password = "made-up-password"
    configuration = f"""
        [mlflow]
        default_permission = READ
        database_uri = sqlite:///auth.db
        admin_username = admin
        admin_password = {password}
        # Or it would hash the password again for each request.
        auth_cache_ttl_seconds = 3600
        """
    settings = {"MLFLOW_FLASK_SERVER_SECRET_KEY": "made-up"}
    settings["MLFLOW_AUTH_CONFIG_PATH"] = str(write("auth.ini", configuration).resolve())
    plugin(init=TOUCHES), scenario("uniform")
    with TrackingServer(folder, empty_store, "--app-name", "basic-auth", **settings) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)

        def be(name):
            user = {"username": name, "password": password}
            requests.post(
                f"{server.url}/api/2.0/mlflow/users/create", json=user, auth=("admin", password)
            )
            monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", name)
            monkeypatch.setenv("CAPBENCH_OWNER", name)

        be("first")
        cli("run", "tiny.yaml", *QUICK)
        be("second")
        assert "uniform" in cli("leaderboard").out and "/#/experiments/" in cli("ui").out
        mine = ["run", "tiny.yaml", "--policy", "mine.py", *QUICK]
        error = cli(*mine, status=1).err
        assert "EDIT permission" in error and "--project NAME" in error and error.count("\n") == 1
        assert not Path("played").exists()
        cli(*mine, "--project", "own")
    # The other way out.
    write("auth.ini", configuration.replace("READ", "EDIT"))
    server.start()
    server.wait()
    try:
        cli(*mine)
        assert set(capbench.load().trials["policy"]) == {"uniform", "Mine"}
    finally:
        server.kill()


@pytest.mark.parametrize(
    ("uri", "status", "message"),
    [
        ("databricks-uc", 2, "is a model registry"),
        ("databricks-uc://profile", 2, "is a model registry"),
        ("arn:aws:sagemaker:us-west-2:1:mlflow-tracking-server/x", 1, "unsupported URI"),
        ("nonsense://host/path", 1, "unsupported URI"),
        ("http:/host", 2, "is no URI"),
        ("sqlite:///file:m.db?uri=true", 2, "names no plain file"),
    ],
)
def test_a_uri_never_becomes_a_folder(cli, uri, status, message):
    assert message in cli("run", scenario(), *QUICK, "--tracking-uri", uri, status=status).err
    assert os.listdir() == ["tiny.yaml"]


def test_options_of_an_sqlite_uri_are_no_part_of_its_file(cli, empty_store):
    shutil.copy(empty_store / "mlflow.db", "m.db")
    cli("run", scenario("uniform"), *QUICK, "--tracking-uri", "sqlite:///m.db?timeout=30")
    assert len(capbench.load(tracking_uri="sqlite:///m.db").trials) == 4
