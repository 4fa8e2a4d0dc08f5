"""`capbench tune` from start to end."""

import re
import signal
from pathlib import Path

import pytest

import capbench
from commands import (
    QUICK,
    Program,
    all_runs,
    mlflow_client,
    numbers,
    plugin,
    scenario,
    until,
    write,
)
from tunable import MINE, candidate_runs, level_of, params_by_label, tunable
from unwatched import unwatched

pytestmark = pytest.mark.usefixtures("store", "no_figures")


def regret_by_hand(level):
    return 180 * (7 - level) if level < 7 else 90 * (level - 7)


def assert_search_is_in_mlflow():
    with mlflow_client() as client:
        searches = all_runs(client, "tuning")
        (search_id,) = [run.info.run_id for run in searches if run.info.run_name == "tuning Mine"]
        artifacts = client.list_artifacts(search_id)
    assert [artifact.path for artifact in artifacts] == ["tuning-Mine.png"]
    candidates = [run for run in candidate_runs() if search_id in run.data.tags.values()]
    regrets = {level_of(run): run.data.metrics["regret"] for run in candidates}
    assert regrets == {level: regret_by_hand(level) for level in regrets}
    assert 1 in regrets


def test_it_finds_the_best_writes_it_runs_it_and_says_how(cli, monkeypatch):
    Path("out").mkdir()
    path = tunable(f"{MINE}, uniform, orch, orch(delta=0.1)", "lab/s.yaml")
    done = cli("tune", path, "--budget", 20, "--tuning-seeds", 2, "-o", "out/t.yaml", *QUICK)
    assert re.search(r"Mine +level=7 +0 +1,080 ", done.out)
    written = params_by_label("out/t.yaml")
    assert list(written) == ["Mine (tuned)", "uniform", "orch (tuned)", "orch(delta=0.1)"]
    assert written["Mine (tuned)"] == {"level": 7}
    trials = capbench.load().trials
    assert set(trials["policy"]) == set(written)
    assert set(trials["seed"]) == {0, 1, 2}
    assert_search_is_in_mlflow()

    monkeypatch.chdir("out")
    store_flags = ["--tracking-uri", "../capbench-results"]
    assert "Nothing to simulate" in cli("run", "t.yaml", *QUICK, *store_flags).err
    report = Path(cli("report", *store_flags).out.strip())
    text = re.sub("<[^>]+>", " ", report.read_text())
    how_it_was_tuned = r"Mine \(tuned\) +{level: {integers: \[2, 12]}} +20 +1000000000..1000000001"
    assert re.search(how_it_was_tuned, text)
    assert "Not tuned by capbench: uniform, orch(delta=0.1)." in text


def test_a_search_without_a_winner_fails(cli):
    tunable(init="raise capbench.NotApplicable('no')")
    done = cli("tune", "s.yaml", "--budget", 3, "-o", "t.yaml", *QUICK, status=1)
    assert "Not tuned, since every candidate failed or was skipped: Mine." in done.err


# Each trial adds an x to the file of its level. While `hold` exists, none starts after four levels.
GATED = """
while os.path.exists("hold") and len(os.listdir("seen")) > 3:
    time.sleep(0.05)
with open(f"seen/{level}", "a") as file:
    file.write("x")
"""
TUNE = ("tune", "tiny.yaml", "--budget", 20, "--tuning-seeds", 3, "--no-trial-runs")


@pytest.mark.slow
def test_the_winners_are_the_same_on_ray_and_after_a_kill(cli):
    plugin(init=unwatched(GATED))
    write("hold", "")
    Path("seen").mkdir()
    scenario("[{name: mine.py, tune: {level: {integers: [2, 30]}}}, mp-se-sa]")
    killed = Program(*TUNE, "-o", "t.yaml", "--backend", "local")
    until(lambda: len(list(Path("seen").iterdir())) > 3)
    killed.process.send_signal(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    Path("hold").unlink()

    cli(*TUNE, "-o", "t.yaml")
    assert Path("seen/1").read_text() == "xxx"  # The defaults' three trials were not played again.

    cli(*TUNE, "-o", "unbroken.yaml", "--backend", "local", "--project", "unbroken")
    assert params_by_label() == params_by_label("unbroken.yaml")
    assert params_by_label()["mp-se-sa (tuned)"]
    assert numbers(capbench.load().trials) == numbers(capbench.load(project="unbroken").trials)


@pytest.mark.slow
def test_a_candidate_that_hangs_on_ray_only_loses():
    plugin(init="if level == 3: time.sleep(9999)")
    scenario("[{name: mine.py, tune: {level: {choice: [2, 3]}}}]")
    done = Program(*TUNE, "-o", "t.yaml").wait()
    assert "passed the time limit" in done.err
    assert params_by_label() == {"Mine (tuned)": {"level": 2}}
