"""The store on a real PostgreSQL, started on loopback."""

import glob
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest
import sqlalchemy

import capbench
from capbench_tracking.store.location import Location
from capbench_tracking.store.store import Store
from commands import Program, all_runs, mlflow_client, needed, numbers, scenario
from deleting import check_a_deletion_stops_a_run
from ray_cluster import free_port
from schemas import make_older, schema_of

pytestmark = pytest.mark.slow


@pytest.fixture
def postgres():
    folders = [os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")]
    initdb = needed("initdb", os.pathsep.join(folders))
    folder, port = Path(tempfile.mkdtemp(dir="/tmp")), free_port()
    (folder / "password").write_text("s3cret-word")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [Path(initdb).with_name(program), "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "-U", "lab", "-A", "scram-sha-256", "-E", "UTF8", "--pwfile", "password")
    run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
    restart = partial(run, "pg_ctl", "-w", "-l", "log", "-m", "immediate", "restart")
    yield f"postgresql+psycopg://lab:s3cret-word@127.0.0.1:{port}/postgres", restart
    run("pg_ctl", "-m", "immediate", "stop")
    shutil.rmtree(folder)


def test_the_store_works_on_postgresql(postgres, cli):
    postgres, _ = postgres
    scenario("""[pc-capul, {name: uniform, label: "it's 策略"}]""")
    flags = ["run", "tiny.yaml", "--tracking-uri", postgres]
    both = [Program(*flags), Program(*flags, "--backend", "local")]
    assert not any("s3cret" in repr(program.wait()) for program in both)
    assert "Nothing to simulate" in cli(*flags).err
    on_sqlite = capbench.run("tiny.yaml", backend="local", tracking_uri="elsewhere")
    assert numbers(capbench.load(tracking_uri=postgres).trials) == numbers(on_sqlite.trials)
    with mlflow_client(postgres) as client:
        assert len(all_runs(client, "trial")) == 8
        assert "s3cret" not in repr(all_runs(client))
    files = filter(Path.is_file, Path("capbench-results").rglob("*"))
    assert not any(b"s3cret" in path.read_bytes() for path in files)


def test_a_dropped_connection_is_made_again(postgres):
    uri, restart = postgres
    said = []
    store = Store(Location.of(uri), said.append, create=True)
    experiment = store.experiment("s")
    engine = experiment.connection.client._tracking_client.store.engine
    held, calls = engine.connect(), []

    def query():
        calls.append(1)
        with held if len(calls) == 1 else engine.connect() as connection:
            return connection.exec_driver_sql("SELECT 7").scalar()

    restart()
    assert experiment.connection.call(query) == 7
    assert said[-1] == "The store is back."


def test_a_database_of_an_older_mlflow_is_left_as_it_is(postgres):
    postgres, _ = postgres
    Program("run", scenario("uniform"), "--backend", "local", "--tracking-uri", postgres).wait()
    make_older(postgres, lacks_tables=True)
    before = schema_of(postgres)
    (line,) = Program("leaderboard", "--tracking-uri", postgres).wait(1).err.splitlines()
    assert "make a backup and run `mlflow db upgrade`" in line and "s3cret" not in line
    assert schema_of(postgres) == before


def test_long_paths_and_names_fit_its_columns_or_are_refused_before_any_write(
    postgres, monkeypatch
):
    at = ["--tracking-uri", postgres[0], "--backend", "local", "--project", "p" * 200]
    top = Path(tempfile.mkdtemp(dir="/tmp"))
    for name, status in [("x" * 150, 2), ("результаты-эксперимента 1", 0), ("plain", 0)]:
        (top / name).mkdir(), monkeypatch.chdir(top / name)
        done = Program("run", scenario("uniform", f"name: {'s' * 200}"), *at).wait(status)
        if status:
            assert "is too long for the database" in done.err
            assert not sqlalchemy.inspect(sqlalchemy.create_engine(postgres[0])).get_table_names()
    assert "Nothing to simulate" in done.err
    shutil.rmtree(top)


def test_an_experiment_that_13ca22b_made_with_too_long_an_address_is_passed_over(postgres):
    tags = {"capbench.format": "1", "capbench.scenario": "tiny"}
    with mlflow_client(postgres[0]) as client:
        client.create_experiment("tiny", "file:///" + "%D1%8F" * 30, tags)
    Program("run", scenario("uniform"), "--backend", "local", "--tracking-uri", postgres[0]).wait()
    assert len(capbench.load(tracking_uri=postgres[0]).trials) == 4


def test_a_run_stops_if_its_record_is_deleted(postgres, cli, monkeypatch):
    for deleted in ("experiment", "entry", "request"):
        monkeypatch.setenv("CAPBENCH_PROJECT", deleted)
        check_a_deletion_stops_a_run(cli, monkeypatch, postgres[0], deleted)
