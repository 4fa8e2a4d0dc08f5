"""Experiments and runs that are deleted and restored in MLflow, between commands and during one."""

import shutil
import uuid

import pytest

import capbench
from capbench.runs.writer import Writer
from capbench_tracking.store import private_api
from commands import QUICK, all_runs, mlflow_client, plugin, scenario
from deleting import check_a_deletion_stops_a_run
from made_up import put


def regrets(**selection):
    return capbench.load(**selection).trials.groupby("policy")["regret"].agg(list).to_dict()


@pytest.fixture
def theirs(store, empty_store, monkeypatch):
    """A client of a second store, which is the test's default one."""
    folder = shutil.copytree(empty_store, store.with_name("theirs"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(folder))
    with mlflow_client(f"sqlite:///{folder}/mlflow.db") as client:
        yield client


def merge(cli, *flags, status=0):
    return cli("merge", "theirs", "--tracking-uri", "capbench-results", *flags, status=status)


def test_a_restored_experiment_and_its_successor_are_read_and_merged_as_one(cli, theirs):
    first = put({"x": {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}})
    theirs.delete_experiment(first.id)
    second = put({"x": {"a": [1, 2], "c": [9, 9]}}, seeds=2)
    theirs.restore_experiment(first.id)
    expected = {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8], "c": [9, 9]}
    assert first.id != second.id
    assert regrets(seeds=4) == expected
    assert merge(cli).out == "s: 10 trials and 2 requests came in.\n"
    assert regrets(seeds=4, tracking_uri="capbench-results") == expected


def test_a_run_resumes_from_a_restored_experiment_and_updates_every_page(cli, store):
    cli("run", scenario("uniform"), *QUICK)
    with mlflow_client() as client:
        ids = [experiment.experiment_id for experiment in client.search_experiments()]
        ids.remove("0")
        for experiment_id in ids:
            client.delete_experiment(experiment_id)
        cli("run", scenario("orch"), "--seeds", 1, *QUICK)
        for experiment_id in ids:
            client.restore_experiment(experiment_id)
        done = cli("run", scenario("[orch, uniform]"), "--backend", "local")
        assert "Running 3 trials" in done.err
        pages = [page for page in client.search_experiments() if page.name != "Default"]
        assert len(pages) == 4
        assert all("orch" in page.tags["mlflow.note.content"] for page in pages)
        for trial in all_runs(client, "trial"):
            parent = client.get_run(trial.data.tags["mlflow.parentRunId"])
            assert parent.info.experiment_id == trial.info.experiment_id


def test_a_restored_entry_and_request_count_again_and_nothing_twice(store):
    put({"x": {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}})
    with mlflow_client() as client:
        ids = [run.info.run_id for run in all_runs(client)]
        for run_id in ids:
            client.delete_run(run_id)
        put({"x": {"a": [1, 2]}}, seeds=2)
        assert regrets(seeds=4) == {"a": [1, 2]}
        for run_id in ids:
            client.restore_run(run_id)
    assert regrets(seeds=4) == {"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}


@pytest.mark.parametrize("deleted", ["experiment", "entry"])
def test_a_merge_fails_while_the_source_could_restore_trials_that_we_lack(cli, theirs, deleted):
    experiment = put({"x": {"a": [1, 2, 3, 4]}})
    if deleted == "experiment":
        theirs.delete_experiment(experiment.id)
    else:
        theirs.delete_run(experiment.entries()["x", "a"].run.id)
    assert "lacks 4 of the source's trials. They are deleted there" in merge(cli, status=1).err
    put({"x": {"a": [1]}})
    assert "lacks 3 of the source's trials" in merge(cli, status=1).err
    put({"x": {"a": [1, 2, 3, 4]}})
    merge(cli)
    assert regrets(tracking_uri="capbench-results") == {"a": [1, 2, 3, 4]}


def test_deleted_trials_that_had_other_inputs_are_not_taken_for_ours(cli, theirs, monkeypatch):
    plugin(init="self.level = int(os.environ['LEVEL'])")
    monkeypatch.setenv("LEVEL", "0")
    cli("run", scenario("mine.py"), *QUICK)
    (entry,) = all_runs(theirs, "entry")
    theirs.delete_run(entry.info.run_id)
    monkeypatch.setenv("LEVEL", "1")
    cli("run", "tiny.yaml", *QUICK)
    assert "lacks 4 of the source's trials. They are deleted there" in merge(cli, status=1).err
    theirs.restore_run(entry.info.run_id)
    assert "4 trials" in merge(cli).out


def test_a_merge_of_one_project_fails_until_the_others_have_come_in(cli, theirs, monkeypatch):
    for project in ("one", "two"):
        monkeypatch.setenv("CAPBENCH_PROJECT", project)
        put({"x": {project: [1, 2, 3, 4]}})
    assert "--from-project two" in merge(cli, "--from-project", "one", status=1).err
    merge(cli, "--from-project", "two")


@pytest.fixture(params=["sql", "client", pytest.param("server", marks=pytest.mark.slow)])
def uri(request, store, monkeypatch):
    monkeypatch.setenv("CAPBENCH_PROJECT", uuid.uuid4().hex)
    if request.param == "server":
        return request.getfixturevalue("server").url
    if request.param == "client":
        monkeypatch.setattr(private_api, "TESTED_RELEASE", "0.0")
    return f"sqlite:///{store}/mlflow.db"


@pytest.mark.parametrize("deleted", ["experiment", "entry", "request"])
def test_a_run_stops_if_its_record_is_deleted(cli, monkeypatch, uri, deleted):
    check_a_deletion_stops_a_run(cli, monkeypatch, uri, deleted)


def test_an_entry_that_a_run_does_not_ask_for_may_be_deleted_during_it(cli, store, monkeypatch):
    cli("run", scenario("orch"), *QUICK)
    add = Writer.add

    def delete_and_add(*arguments):
        with mlflow_client() as client:
            for run in all_runs(client, "entry"):
                if run.info.run_name == "orch":
                    client.delete_run(run.info.run_id)
        add(*arguments)

    monkeypatch.setattr(Writer, "add", delete_and_add)
    assert "orch" not in cli("run", scenario("uniform"), *QUICK).out
