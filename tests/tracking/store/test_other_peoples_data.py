"""capbench changes the schema of no database but its own, and deletes no run that is a sole one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import capbench
from capbench_tracking.store.client import ClientBackend
from capbench_tracking.store.location import Location
from capbench_tracking.store.store import Store
from capbench_tracking.store.values import RunQuery
from commands import QUICK, all_runs, contents, mlflow_client, scenario
from made_up import put
from schemas import make_older, schema_of

pytestmark = pytest.mark.slow


def execute(folder, *statements):
    with closing(sqlite3.connect(Path(folder, "mlflow.db"))) as database, database:
        for statement in statements:
            database.execute(statement)


def older_store(store, lacks_tables=False):
    """A copy, since MLflow checks a schema once a process."""
    make_older(f"sqlite:///{store}/mlflow.db", lacks_tables)
    shutil.copytree(store, "older")
    return schema_of("sqlite:///older/mlflow.db")


UNMARKED = "PRAGMA application_id = 0"
AS_13CA22B = UNMARKED, "DELETE FROM experiment_tags WHERE key = 'capbench.marks_databases'"


@pytest.mark.parametrize(("lacks_tables", "changes"), [(False, ()), (True, AS_13CA22B)])
def test_our_store_is_upgraded_with_a_fresh_backup_that_is_named(cli, store, lacks_tables, changes):
    put({"x": {"a": [1, 2, 3, 4]}})
    execute(store, *changes)
    before = older_store(store, lacks_tables)
    backups = []
    for _ in range(2):
        said = cli("leaderboard", "--tracking-uri", "older").err
        (backup,) = {*Path("older").glob("mlflow.db.before-mlflow-*")} - {*backups}
        assert f"A backup is {backup.resolve()}" in said
        assert schema_of(f"sqlite:///{backup}") == before != schema_of("sqlite:///older/mlflow.db")
        assert capbench.load(tracking_uri="older").trials["regret"].tolist() == [1, 2, 3, 4]
        backups.append(backup)
        shutil.copyfile(backup, "older/mlflow.db")


@pytest.mark.parametrize("holds", ["a model", "a run", "only our runs", "nothing"])
def test_an_older_database_that_we_did_not_create_is_left_alone(cli, store, holds):
    if holds != "nothing":
        put({"x": {"a": [1, 2, 3, 4]}})
    with mlflow_client() as client:
        if holds == "a model":
            client.create_registered_model("theirs")
        if holds == "a run":
            client.create_run("0")
    execute(store, *([UNMARKED] if holds == "only our runs" else AS_13CA22B))
    older_store(store, lacks_tables=True)
    before = contents("older")
    error = cli("leaderboard", "--tracking-uri", "older", status=1).err
    assert "capbench did not create it" in error and "mlflow db upgrade" in error
    if holds != "nothing":
        cli("merge", "older", "--tracking-uri", "new")
        assert capbench.load(tracking_uri="new").trials["regret"].tolist() == [1, 2, 3, 4]
    assert contents("older") == before


def test_a_database_of_a_newer_mlflow_is_never_touched(cli, store):
    with mlflow_client() as client:
        client.create_registered_model("theirs")
    execute(store, "UPDATE alembic_version SET version_num = 'of the future'")
    shutil.copytree(store, "newer")
    before = contents("newer")
    assert "a newer MLflow" in cli("leaderboard", "--tracking-uri", "newer", status=1).err
    assert "a newer MLflow" in cli("merge", "newer", "--tracking-uri", "new", status=2).err
    assert contents("newer") == before


def test_a_database_of_another_program_gets_no_tables(cli):
    sqlite3.connect("theirs.db").execute("CREATE TABLE t (a)").connection.close()
    before = Path("theirs.db").read_bytes()
    for command in (["leaderboard"], ["run", scenario(), *QUICK]):
        assert "is no store" in cli(*command, "--tracking-uri", "theirs.db", status=2).err
    assert Path("theirs.db").read_bytes() == before


def test_a_run_that_a_paged_search_gives_twice_counts_once(store, monkeypatch):
    experiment = Store(Location.of(), print).experiment("s")
    client = experiment.connection.client
    ids = {client.create_run(experiment.id, start).info.run_id for start in range(1, 6)}

    search_runs = client.search_runs

    def while_another_writes(*arguments, **keywords):
        page = search_runs(*arguments, **keywords, max_results=2)
        client.create_run(experiment.id)
        return page

    monkeypatch.setattr(client, "search_runs", while_another_writes)
    runs = ClientBackend(experiment.connection).runs(experiment.id, RunQuery({}))
    assert sorted(run.id for run in runs) == sorted(ids)


def test_a_users_own_figure_beside_ours_is_not_deleted(cli, store):
    cli("run", scenario("uniform", "sweep: {cost: [0, 0.1]}"), *QUICK)
    ours = store / "plots/tiny/regret-by-cost.png"
    mine = Path(shutil.copy(ours, ours.with_stem("regret-by-cost_final")))
    cli("run", scenario("uniform"), *QUICK)
    assert mine.exists() and not ours.exists()


def test_a_long_project_name_fits_the_column_of_an_experiments_name(cli, store):
    cli("run", scenario("uniform", f"name: {'s' * 200}"), "--project", "p" * 200, *QUICK)
    with mlflow_client() as client:
        assert max(len(each.name) for each in client.search_experiments()) <= 256
        assert len(all_runs(client, "row")) == 1
