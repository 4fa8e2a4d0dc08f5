"""A stored trial of a user's plugin counts only while all that it read is the same."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import capbench
from commands import QUICK, Program, all_runs, draw_of, mlflow_client, plugin, write
from plugin_inputs import (
    INSTANCE,
    READ_LEVEL,
    by_policy,
    regrets,
    set_text_file,
    set_variable,
    sevens,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store", "no_figures")]
LOCAL = {"backend": "local", "trial_runs": False}

WORLD = """
import os
import capbench

class World(capbench.Environment):
    def __init__(self, rng, horizon):
        self.problem = capbench.Problem(arms=3, plays=9, horizon=horizon, sigma=1)
        self.best = float(os.environ.get("BEST", 10))
        self.rng = rng
        self.sigma = float(os.environ.get("SIGMA", 1))

    def step(self, action):
        reward = action + self.sigma * self.rng.standard_normal(3)
        return capbench.Step(reward=reward, value=action.sum(), best_value=self.best)
"""


@pytest.mark.parametrize(
    ("init", "set_level"),
    [(READ_LEVEL, set_text_file), ("self.level = int(os.environ['KNOB'])", set_variable)],
    ids=["a text file", "a variable"],
)
def test_merged_trials_of_other_inputs_are_kept_unmixed(
    cli, monkeypatch, empty_store, init, set_level
):
    plugin(init=init)
    shutil.copytree(empty_store, "theirs")
    set_level(5, monkeypatch)
    cli("run", sevens("mine.py"), "--seeds", "3..5", *QUICK, "--tracking-uri", "theirs")
    set_level(2, monkeypatch)
    cli("run", "s.yaml", *QUICK)
    assert "3 trials and 1 request came in" in cli("merge", "theirs").out
    assert capbench.load(seeds=6).trials["regret"].tolist() == [900] * 3
    for level, regret in [(2, 900), (5, 360)]:
        set_level(level, monkeypatch)
        assert "Running 3 trials" in cli("run", "s.yaml", "--seeds", 6, *QUICK).err
        assert capbench.load().trials["regret"].tolist() == [regret] * 6


def test_an_input_that_changes_during_a_run_stops_it(cli):
    """The policy has another program change the file, as a user's editor would."""
    edit = f"if self.draw == {draw_of(1)} and self.level == 2: os.system('echo 5 > w.txt')"
    plugin(top="capbench.reads_only()", init=f"{READ_LEVEL}\n{edit}")
    set_text_file(2)
    error = cli("run", sevens("mine.py"), *QUICK, status=1).err
    assert "Mine reads w.txt, which has changed during the run" in error
    assert set(capbench.load().trials["regret"]) == {900}
    cli("run", "s.yaml", *QUICK)
    assert regrets() == {"Mine": 360}


def test_a_dry_run_counts_only_trials_with_the_present_inputs(cli):
    plugin(init=READ_LEVEL)
    set_text_file(2)
    cli("run", sevens(), *QUICK)
    assert cli("run", "s.yaml", "--dry-run").out.endswith("\n0 trials would run.\n")
    set_text_file(5)
    assert cli("run", "s.yaml", "--dry-run").out.endswith("\n3 trials would run.\n")


@pytest.mark.parametrize("edit", [lambda: plugin(init="self.level = 5"), lambda: set_text_file(5)])
def test_a_policy_that_has_changed_is_marked_on_the_other_scenarios(cli, edit):
    plugin(init=READ_LEVEL)
    set_text_file(2)
    shutil.copy(sevens(), "other.yaml")
    cli("run", "s.yaml", "other.yaml", *QUICK)
    edit()
    cli("run", "s.yaml", *QUICK)
    assert by_policy("outdated", scenario="s") == {"Mine": False, "uniform": False}
    assert by_policy("outdated", scenario="other") == {"Mine": True, "uniform": False}
    assert "Mine (old code)" in Path(cli("report").out.strip()).read_text()
    cli("run", "other.yaml", *QUICK)
    assert not capbench.load().leaderboard()["outdated"].any()


def test_a_row_stays_marked_after_a_run_that_does_not_read_the_changed_file(cli):
    read = "int(open('w.txt').read()) if self.problem.horizon == 60 else 1"
    plugin(init=f"self.level = {read}")
    set_text_file(2)
    shutil.copy(sevens(), "first.yaml")
    cli("run", "first.yaml", *QUICK)
    set_text_file(5)
    cli("run", "s.yaml", *QUICK)
    shutil.copy("s.yaml", "third.yaml")
    cli("run", "third.yaml", "--set", "horizon=30", *QUICK)
    assert by_policy("outdated", scenario="first") == {"Mine": True, "uniform": False}
    assert by_policy("outdated", scenario="s") == {"Mine": False, "uniform": False}


def test_a_row_with_unseen_inputs_is_marked_once_a_later_command_has_run_its_policy(cli):
    plugin(
        top="import subprocess", init="self.level = int(subprocess.check_output(['cat', 'w.txt']))"
    )
    set_text_file(2)
    shutil.copy(sevens(), "other.yaml")
    cli("run", "s.yaml", "other.yaml", *QUICK)
    assert not capbench.load().leaderboard()["outdated"].any()
    set_text_file(5)
    cli("run", "s.yaml", *QUICK)
    assert by_policy("outdated", scenario="s") == {"Mine": False, "uniform": False}
    assert by_policy("outdated", scenario="other") == {"Mine": True, "uniform": False}


def test_a_report_names_the_inputs_that_its_folder_lacks(cli, monkeypatch):
    plugin(init="self.level = int(open('w.txt').read()) + int(os.environ['KNOB'])")
    set_text_file(2)
    set_variable(1, monkeypatch)
    cli("run", sevens(), *QUICK)
    assert "Its plugins also read the variable KNOB, w.txt, which" in cli("report").err


@pytest.mark.parametrize("flags", [["--force", "--seeds", 2], ["--seeds", "3..5"]])
def test_forced_and_added_seeds_are_never_mixed_with_stale_ones(cli, monkeypatch, flags):
    plugin(init="self.level = int(os.environ.get('KNOB', 2))")
    cli("run", sevens("mine.py"), *QUICK)
    monkeypatch.setenv("KNOB", "5")
    cli("run", "s.yaml", *flags, *QUICK)
    assert set(capbench.load(seeds=6).trials["regret"]) == {360}


def test_a_policy_that_now_fails_does_not_keep_its_regret(cli):
    plugin(init=READ_LEVEL)
    set_text_file(2)
    cli("run", sevens(), *QUICK)
    Path("w.txt").rename("away")
    assert "Mine is not ranked" in cli("run", "s.yaml", *QUICK, status=1).out
    Path("away").rename("w.txt")
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets()["Mine"] == 900


def test_a_skip_and_a_diagnostic_are_checked_too(cli, monkeypatch):
    path = plugin(init="if 'SKIP' in os.environ: raise capbench.NotApplicable('no')")
    values = "{'d': int(os.environ.get('D', 1)), 't': time.time_ns() % 10**6}"
    path.write_text(f"{path.read_text()}    def diagnostics(self): return {values}")
    monkeypatch.setenv("SKIP", "1")
    cli("run", sevens(), *QUICK)
    monkeypatch.delenv("SKIP")
    assert "Running 3 trials" in cli("run", "s.yaml", *QUICK).err
    messages = cli("run", "s.yaml", *QUICK).err
    assert "Nothing to simulate" in messages
    assert "not reproducible" not in messages
    monkeypatch.setenv("D", "4")
    cli("run", "s.yaml", *QUICK)
    assert by_policy("diagnostics.d")["Mine"] == 4


def test_other_rows_of_a_policy_that_has_changed_are_marked_until_they_run(cli, monkeypatch):
    plugin(init="self.level += int(os.environ.get('KNOB', 0))")
    cli("run", sevens("[mine.py, mine.py(level=2)]"), *QUICK)
    monkeypatch.setenv("KNOB", "3")
    cli("run", "s.yaml", "--only", "--policy", "Mine", *QUICK)
    assert by_policy("outdated") == {"Mine": False, "Mine(level=2)": True}
    cli("run", "s.yaml", *QUICK)
    assert by_policy("outdated") == {"Mine": False, "Mine(level=2)": False}
    assert regrets() == {"Mine": 540, "Mine(level=2)": 360}


def test_two_owners_with_different_inputs_each_keep_their_own(cli, monkeypatch):
    plugin(init="self.level = int(os.environ['KNOB'])")
    for owner, knob in [("ann", 2), ("bob", 5), ("ann", 2)]:
        monkeypatch.setenv("CAPBENCH_OWNER", owner)
        monkeypatch.setenv("KNOB", str(knob))
        messages = cli("run", sevens("mine.py"), *QUICK).err
    assert "other inputs" not in messages
    assert "Nothing to simulate" in messages
    board = capbench.load().leaderboard()
    assert board[["owner", "regret"]].to_numpy().tolist() == [["bob", 360], ["ann", 900]]


def test_a_changed_environment_is_played_again_with_every_policy(cli, monkeypatch):
    plugin()
    write("world.py", WORLD)
    cli("run", sevens(more="environment: world.py"), *QUICK)
    assert regrets() == {"uniform": 60, "Mine": 420}
    versions = by_policy("version")
    monkeypatch.setenv("BEST", "12")
    messages = cli("run", "s.yaml", *QUICK).err
    assert "World was last played with other inputs: the variable BEST." in messages
    assert "Mine was" not in messages
    assert regrets() == {"uniform": 180, "Mine": 540}
    assert by_policy("version") == versions
    everything = capbench.load(all=True)
    assert sorted(everything.trials["regret"]) == sorted([60, 420, 180, 540] * 3)
    assert everything.leaderboard()["regret"].dropna().tolist() == [180, 540]
    monkeypatch.delenv("BEST")
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets() == {"uniform": 60, "Mine": 420}


def test_a_new_policy_is_not_ranked_against_rows_of_an_environment_as_it_was(cli, monkeypatch):
    plugin()
    write("world.py", WORLD)
    cli("run", sevens("orch", "environment: world.py"), *QUICK)
    monkeypatch.setenv("SIGMA", "3")  # which changes rewards, and no action's value
    cli("run", "s.yaml", "--only", "--policy", "mine.py", *QUICK)
    assert regrets() == {"Mine": 420}


def test_a_policy_that_changes_in_a_users_environment_is_played_alone(cli, monkeypatch):
    plugin(init="self.level = int(os.environ.get('KNOB', 1))")
    write("world.py", WORLD)
    cli("run", sevens(more="environment: world.py"), *QUICK)
    monkeypatch.setenv("KNOB", "2")
    messages = cli("run", "s.yaml", "--only", "--policy", "Mine", *QUICK).err
    assert "World" not in messages
    assert regrets() == {"uniform": 60, "Mine": 240}


def test_a_changed_metric_is_measured_again_and_never_mixed(cli, monkeypatch):
    plugin()
    write("m.py", "import os\ndef m(trace): return trace.actions.max() * int(os.getenv('K', 1))")
    cli("run", sevens(more=f"instance: {INSTANCE}\nmetrics: m.py"), *QUICK)
    assert by_policy("metrics.m") == {"uniform": 20, "Mine": 1}
    monkeypatch.setenv("K", "3")
    messages = cli("run", "s.yaml", "--only", "--policy", "mine.py(level=2)", *QUICK).err
    assert "m was last played with other inputs: the variable K." in messages
    assert pd.Series(by_policy("metrics.m")).dropna().to_dict() == {"Mine(level=2)": 6}
    cli("run", "s.yaml", *QUICK)
    assert by_policy("metrics.m") == {"uniform": 60, "Mine": 3, "Mine(level=2)": 6}


def test_stored_candidates_of_a_tuning_are_checked(cli, monkeypatch):
    plugin(init="self.level += int(os.environ.get('KNOB', 0))")
    sevens("{name: mine.py, tune: {level: {integers: [1, 8]}}}")
    options = {"budget": 8, "tuning_seeds": 2, **LOCAL}
    assert set(capbench.tune("s.yaml", **options).trials["params.level"]) == {7}
    monkeypatch.setenv("KNOB", "3")
    assert set(capbench.tune("s.yaml", **options).trials["params.level"]) == {4}
    with mlflow_client() as client:
        candidates = {run.info.run_id for run in all_runs(client, "candidate")}
        capbench.tune("s.yaml", **options)
        assert {run.info.run_id for run in all_runs(client, "candidate")} == candidates


def test_on_ray_a_policy_and_an_environment_are_checked_where_they_play():
    plugin(top="LEVEL = int(open('w.txt').read())", init="self.level = LEVEL")
    write("world.py", WORLD)
    set_text_file(1)
    sevens(more="environment: world.py")
    command = ("run", "s.yaml", "--no-trial-runs")
    Program(*command).wait()
    set_text_file(2)
    assert "Mine was last played" in Program(*command).wait().err
    assert regrets() == {"uniform": 60, "Mine": 240}
    assert "World was last" in Program(*command, BEST="12").wait().err
    assert regrets() == {"uniform": 180, "Mine": 360}
