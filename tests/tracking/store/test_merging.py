"""`capbench merge`."""

import shutil
import sqlite3
from pathlib import Path

import pytest

import capbench
from commands import (
    QUICK,
    ROOT,
    Program,
    all_runs,
    contents,
    mlflow_client,
    numbers,
    plugin,
    scenario,
    write,
)
from made_up import put
from tracking_server import TrackingServer

pytestmark = pytest.mark.usefixtures("store", "no_figures")
KILLED = """
import os, sys
from capbench.cli import main
def count(event, arguments, seen=[]):
    if event == "os.rename" and "results/artifacts" in str(arguments[1]):
        seen.append(1)
        if len(seen) == int(os.environ["AT"]):
            content = open(arguments[0], "rb").read()
            open(arguments[1], "wb", buffering=0).write(content[: len(content) // 2])
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


@pytest.fixture(scope="module")
def bobs_folder(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("bob")
    with pytest.MonkeyPatch.context() as bob:
        bob.chdir(folder), bob.setenv("CAPBENCH_OWNER", "bob")
        plugin(), scenario("[uniform, mine.py]", "metrics: moves")
        made = shutil.copytree(empty_store, "made")
        capbench.run("tiny.yaml", backend="local", trial_runs=False, tracking_uri=made)
        Path(made).rename("laptop")
    return folder


@pytest.fixture
def laptop(bobs_folder):
    """A colleague's store, moved since it was made, beside the files that it ran."""
    shutil.copytree(bobs_folder, ".", dirs_exist_ok=True)
    return Path("laptop")


def test_it_brings_trials_requests_and_owners_once_and_leaves_the_source(cli, laptop):
    before = contents(laptop)
    cli("run", "tiny.yaml", "--only", "--policy", "uniform", "--seeds", 2, *QUICK)
    assert cli("merge", laptop).out == "tiny: 6 trials and 1 request came in.\n"
    parts = sorted(Path("capbench-results").rglob("*.parquet"))
    assert cli("merge", laptop).out == "tiny: 0 trials and 0 requests came in.\n"
    assert (
        contents(laptop) == before and sorted(Path("capbench-results").rglob("*.parquet")) == parts
    )
    theirs, ours = capbench.load(tracking_uri=laptop), capbench.load(seeds=4)
    assert numbers(ours.trials) == numbers(theirs.trials) and len(ours.rounds) == len(theirs.rounds)
    board = capbench.load().leaderboard()
    assert board[["owner", "seeds"]].to_numpy().tolist() == [["tester", 2], ["bob", 2]]
    shutil.rmtree(laptop), Path("mine.py").unlink()
    assert (
        ours.replay("Mine", seed=3, trust=True).regret > 0
        and ours.trials["metrics.moves"].notna().all()
    )
    with mlflow_client() as client:
        assert client.get_experiment_by_name("tiny leaderboard (bob)")


@pytest.mark.slow
@pytest.mark.parametrize("at", [1, 4, 9, 11])
def test_after_a_kill_it_counts_nothing_twice(cli, laptop, at):
    Program(write("killed.py", KILLED), "merge", laptop, python=True, AT=str(at)).wait(-9)
    cli("merge", laptop)
    assert cli("leaderboard").err == ""
    assert numbers(capbench.load().trials) == numbers(capbench.load(tracking_uri=laptop).trials)
    assert capbench.load().replay("Mine", seed=0).regret > 0
    with mlflow_client() as client:
        whole = [run for run in all_runs(client, "request") if run.info.status == "FINISHED"]
        assert (len(whole), len(all_runs(client, "entry"))) == (1, 2)


def test_trials_that_disagree_are_reported_and_never_mixed(cli, empty_store, monkeypatch):
    put({"x": {"a": [1, 2, "failed", 4]}})
    with monkeypatch.context() as there:
        there.setenv("MLFLOW_TRACKING_URI", str(shutil.copytree(empty_store, "theirs")))
        put({"x": {"a": [1, 20, 3, 40, 5]}}, owner="bob", seeds=5)
    for _ in range(2):
        error = cli("merge", "theirs", status=1).err
        assert "differs on the seeds 1,3. Seed 1 has the regret 2 here, and 20 there" in error
        assert capbench.load(seeds=5).trials["regret"].fillna(0).tolist() == [1, 2, 0, 4]
    assert len(list(Path("capbench-results").rglob("*.parquet"))) == 1


def test_a_store_of_the_first_release_comes_in_whole(cli):
    shutil.unpack_archive(ROOT / "tests/release/2be22bb/store.tar.xz", "old", filter="data")
    cli("merge", "old", "--project", "new", "--from-project", "")
    old = capbench.load(all=True, tracking_uri="old/capbench-results")
    assert capbench.load(all=True, project="new").trials.equals(old.trials)


@pytest.mark.parametrize("flags", [[], ["--artifacts-destination", "files/of"]])
@pytest.mark.slow
def test_a_server_and_a_copy_of_its_folder(cli, empty_store, flags):
    folder = write("head/.keep", "").parent.resolve()
    with TrackingServer(folder, empty_store, *flags) as server:
        cli("run", scenario(), *QUICK, "--tracking-uri", server.url)
        theirs = numbers(capbench.load(tracking_uri=server.url).trials)
        assert "8 trials" in cli("merge", server.url).out
    assert "8 trials" in cli("merge", "head", "--project", "copy", "--from-project", "").out
    assert (
        numbers(capbench.load().trials) == numbers(capbench.load(project="copy").trials) == theirs
    )
    shutil.rmtree(folder / ("files" if flags else "mlartifacts"))
    assert "but not its files" in cli("merge", "head", status=1).err


def test_a_source_that_is_no_store(cli, empty_store):
    write("text/mlflow.db", "hello"), Path("empty").mkdir(), shutil.copytree(empty_store, "bare")
    sqlite3.connect("other.db").execute("CREATE TABLE t (a)").connection.close()
    for source, message in [
        ("nowhere", "is no store"),
        ("empty", "it has no mlflow.db"),
        ("text", "file is not a database"),
        ("other.db", "no such table"),
        ("bare", "has no results"),
        ("http://127.0.0.1:1", "Connection refused"),
        ("new", "is your own store"),
    ]:
        before = contents(".")
        assert message in cli("merge", source, "--tracking-uri", "new", status=2).err
        assert contents(".") == before


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("trials/*", "lost the trials of the seeds 0..3 of uniform"),
        ("rounds/*", "lost the rounds of the seeds 0..3 of Mine"),
        ("arms/*", "lost the arms of the seeds 0..3"),
        ("metrics/*.parquet", "lost values of metrics.moves"),
        ("source/mine.py", "lost the policy's source of Mine"),
        ("request.json", "but not its files"),
    ],
)
def test_a_merge_that_lacks_anything_fails_and_says_what(cli, laptop, pattern, said):
    for path in list(laptop.rglob(pattern)):
        path.unlink()
    error = cli("merge", laptop, status=1).err
    assert said in error and "do not delete the source" in error


def test_another_project_is_not_left_behind_in_silence(cli, laptop):
    cli("run", "tiny.yaml", *QUICK, "--tracking-uri", laptop, "--project", "my lab")
    assert "--from-project 'my lab'" in cli("merge", laptop, status=1).err
    cli("merge", laptop, "--from-project", "my lab", "--project", "my lab")
    assert len(capbench.load(project="my lab").trials) == 8


def test_a_search_comes_in_and_is_not_played_again(cli, laptop):
    tune = ["tune", scenario("orch"), "--budget", 3, "-o", "t.yaml", *QUICK]
    cli(*tune, "--tracking-uri", laptop)

    def candidates():
        with mlflow_client() as client:
            return {r.info.run_id: r.data.metrics["regret"] for r in all_runs(client, "candidate")}

    cli("merge", laptop), cli("merge", laptop)
    merged = candidates()
    assert "Nothing to simulate" in cli(*tune).err and candidates() == merged and len(merged) == 3


def test_an_environment_that_differs_there_is_not_mixed_in(cli, empty_store, monkeypatch):
    instance = "capbench.Instance(capacity=[2], utility=[int(os.environ['U'])], plays=9, sigma=1)"
    write("w.py", f"import os, capbench\ndef w(rng, horizon): return {instance}")
    write("s.yaml", "{horizon: 9, environment: w.py}"), shutil.copytree(empty_store, "theirs")
    for value, flags in [("1", ["uniform"]), ("5", ["orch", "--tracking-uri", "theirs"])]:
        monkeypatch.setenv("U", value)
        cli("run", "s.yaml", *QUICK, "--policy", *flags)
    cli("merge", "theirs")
    assert set(capbench.load().trials["policy"]) == {"orch"}
    assert set(capbench.load(all=True).trials["policy"]) == {"orch", "uniform"}


@pytest.mark.slow
def test_merges_at_once_make_one_run_for_each_entry_and_request(laptop):
    """Each waits a while for the other before it makes a run."""
    together = """
    import glob, os, time
    from capbench.cli import main
    from capbench_tracking.store.runs import MlflowExperiment
    create = MlflowExperiment.add_runs
    def late(*arguments):
        open(f"at-{os.getpid()}", "w").close()
        deadline = time.time() + 1
        while len(glob.glob("at-*")) < 2 and time.time() < deadline: time.sleep(0.01)
        return create(*arguments)
    MlflowExperiment.add_runs = late
    main()
    """
    script = write("together.py", together)
    for program in [Program(script, "merge", laptop, python=True) for _ in range(2)]:
        program.wait()
    with mlflow_client() as client:
        assert (len(all_runs(client, "entry")), len(all_runs(client, "request"))) == (2, 1)
