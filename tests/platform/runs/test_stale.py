"""Stored trials of a user's plugin are reused only if it still gives them."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import capbench
from commands import QUICK, Program, plugin, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store", "no_figures")]
LOCAL = {"backend": "local", "trial_runs": False}

# Each of three arms takes 7 plays, and a play nets 1. So `level` has the regret 180·(7 − level).
INSTANCE = "{capacity: [7, 7, 7], utility: [1.5, 1.5, 1.5], plays: 60, cost: 0.5, sigma: 1}"
WORLD = """
import os
import capbench

class World(capbench.Environment):
    def __init__(self, rng, horizon):
        self.problem = capbench.Problem(arms=3, plays=9, horizon=horizon, sigma=1)
        self.best = float(os.environ.get("BEST", 10))
        self.rng, self.sigma = rng, float(os.environ.get("SIGMA", 1))

    def step(self, action):
        reward = action + self.sigma * self.rng.standard_normal(3)
        return capbench.Step(reward=reward, value=action.sum(), best_value=self.best)
"""


def scenario(policies="[mine.py, uniform]", more=f"instance: {INSTANCE}"):
    return write("s.yaml", f"horizon: 60\nseeds: 3\npolicies: {policies}\n{more}")


def regrets(column="regret", **selection):
    return capbench.load(**selection).leaderboard().set_index("policy")[column].to_dict()


def library(value, version="1.0"):
    write("site-packages/knobs/__init__.py", f"LEVEL = {value}")
    about = f"Metadata-Version: 2.1\nName: knob-set\nVersion: {version}\n"
    write("site-packages/knob_set-0.dist-info/METADATA", about)
    write("site-packages/knob_set-0.dist-info/top_level.txt", "knobs")
    sys.modules.pop("knobs", None)


INPUTS = {
    "a text file": ("", "int(open('w.txt').read())", lambda n, _: write("w.txt", str(n))),
    "an array, on import": (
        "W = np.load(os.path.join(os.path.dirname(__file__), 'w.npy'))",
        "int(W)",
        lambda n, _: np.save("w.npy", n),
    ),
    "Parquet": (
        "import pandas",
        "pandas.read_parquet('w.parquet')['n'][0]",
        lambda n, _: pd.DataFrame({"n": [n]}).to_parquet("w.parquet"),
    ),
    "a variable": ("", "int(os.environ['KNOB'])", lambda n, patch: patch.setenv("KNOB", str(n))),
    "a library": ("import knobs", "knobs.LEVEL", lambda n, _: library(n)),
}


@pytest.fixture(autouse=True)
def _own_libraries(monkeypatch):
    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(Path("site-packages").resolve())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.mark.parametrize("name", INPUTS)
def test_a_changed_input_is_a_new_version_and_undoing_it_plays_nothing(cli, monkeypatch, name):
    top, read, change = INPUTS[name]
    plugin(top=top, init=f"self.level = {read}"), change(2, monkeypatch)
    cli("run", scenario(), "--seeds", 5, *QUICK)
    said = cli("run", "s.yaml", *QUICK).err
    assert "Nothing to simulate" in said and "has changed" not in said

    change(5, monkeypatch)
    said = cli("run", "s.yaml", *QUICK).err
    assert "Mine has changed in s" in said and "regret 900, and played again, 360" in said
    assert "Running 3 trials" in said and regrets()["Mine"] == 360
    trials = capbench.load(all=True, seeds=5, policies="Mine").trials
    by_version = trials.groupby("version")["regret"].agg(list)
    assert sorted(by_version) == [[360] * 3, [900] * 5]

    change(2, monkeypatch)
    said = cli("run", "s.yaml", *QUICK).err
    assert "an earlier version gave" in said and "Nothing to simulate" in said
    assert regrets()["Mine"] == 900


def test_a_new_version_of_a_library_counts_even_where_the_checked_trial_is_the_same(cli):
    plugin(top="import knobs, scipy, yaml"), library(1)
    cli("run", scenario(), *QUICK)
    library(1, "2.0")
    said = cli("run", "s.yaml", *QUICK).err
    assert "the library knob-set was 1.0, and is now 2.0" in said and "Running 3 trials" in said
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err


@pytest.mark.parametrize("flags", [["--force", "--seeds", 2], ["--seeds", "3..5"]])
def test_forced_and_added_seeds_are_never_mixed_with_stale_ones(cli, monkeypatch, flags):
    plugin(init="self.level = int(os.environ.get('KNOB', 2))")
    cli("run", scenario("mine.py"), *QUICK)
    monkeypatch.setenv("KNOB", "5")
    cli("run", "s.yaml", *flags, *QUICK)
    assert set(capbench.load(seeds=6).trials["regret"]) == {360}


def test_a_policy_that_now_fails_does_not_keep_its_regret(cli):
    plugin(init="self.level = int(open('w.txt').read())"), write("w.txt", "2")
    cli("run", scenario(), *QUICK)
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
    cli("run", scenario(), *QUICK)
    monkeypatch.delenv("SKIP")
    assert "Running 3 trials" in cli("run", "s.yaml", *QUICK).err
    said = cli("run", "s.yaml", *QUICK).err
    assert "Nothing to simulate" in said and "not reproducible" not in said
    monkeypatch.setenv("D", "4")
    cli("run", "s.yaml", *QUICK)
    assert regrets("diagnostics.d")["Mine"] == 4


def test_other_rows_of_a_policy_that_has_changed_are_marked_until_they_run(cli, monkeypatch):
    plugin(init="self.level += int(os.environ.get('KNOB', 0))")
    cli("run", scenario("[mine.py, mine.py(level=2)]"), *QUICK)
    monkeypatch.setenv("KNOB", "3")
    cli("run", "s.yaml", "--only", "--policy", "Mine", *QUICK)
    assert regrets("outdated") == {"Mine": False, "Mine(level=2)": True}
    cli("run", "s.yaml", *QUICK)
    assert regrets("outdated") == {"Mine": False, "Mine(level=2)": False}
    assert regrets() == {"Mine": 540, "Mine(level=2)": 360}


def test_two_owners_with_different_inputs_each_keep_their_own(cli, monkeypatch):
    plugin(init="self.level = int(os.environ['KNOB'])")
    for owner, knob in [("ann", 2), ("bob", 5), ("ann", 2)]:
        monkeypatch.setenv("CAPBENCH_OWNER", owner), monkeypatch.setenv("KNOB", str(knob))
        said = cli("run", scenario("mine.py"), *QUICK).err
    assert "has changed" not in said and "Nothing to simulate" in said
    board = capbench.load().leaderboard()
    assert board[["owner", "regret"]].to_numpy().tolist() == [["bob", 360], ["ann", 900]]


@pytest.mark.parametrize(
    "parts",
    [
        {"select": "return np.random.default_rng().integers(0, 8, 3)"},
        {"top": "RNG = np.random.default_rng(0)", "select": "return RNG.integers(0, 8, 3)"},
        {"top": "SEEN = []", "init": "SEEN.append(1)", "select": "return [self.t > len(SEEN)] * 3"},
        {
            "top": "SEED = time.time_ns()",
            "init": "self.own = np.random.default_rng(SEED)",
            "select": "return self.own.integers(0, 8, 3) * self.own.integers(2)",
        },
    ],
)
def test_a_plugin_that_differs_from_itself_is_named_and_keeps_its_trials(cli, parts):
    plugin(**parts)
    long = ["--set", "horizon=2000"]  # so that two plays do not agree by chance
    cli("run", scenario(), *long, *QUICK)
    before = regrets()
    said = cli("run", "s.yaml", *long, *QUICK).err
    assert said.count("Mine is not reproducible") == 1 and "Nothing to simulate" in said
    assert regrets() == before


def test_a_slow_trial_is_checked_by_its_first_rounds(cli, monkeypatch):
    count = "open('rounds', 'a').write('x'); time.sleep(3 * (self.t == 60))"
    plugin(init="self.level = int(os.environ.get('KNOB', 2))", select=count)
    cli("run", scenario("mine.py"), "--seeds", 1, *QUICK)
    write("rounds", "")
    assert "Nothing to simulate" in cli("run", "s.yaml", "--seeds", 1, *QUICK).err
    assert 16 <= os.path.getsize("rounds") < 20
    monkeypatch.setenv("KNOB", "5")
    assert "up to round" in cli("run", "s.yaml", "--seeds", 1, *QUICK).err
    assert regrets() == {"Mine": 360}


def test_a_changed_environment_is_a_new_setting(cli, monkeypatch):
    plugin(), write("world.py", WORLD)
    cli("run", scenario(more="environment: world.py"), *QUICK)
    assert regrets() == {"uniform": 60, "Mine": 420}
    versions = regrets("version")
    monkeypatch.setenv("BEST", "12")
    said = cli("run", "s.yaml", *QUICK).err
    assert "The environment World has changed" in said and "Mine has changed" not in said
    assert regrets() == {"uniform": 180, "Mine": 540} and regrets("version") == versions
    assert capbench.load(all=True).trials["setting_id"].nunique() == 2
    monkeypatch.delenv("BEST")
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets() == {"uniform": 60, "Mine": 420}


def test_a_new_policy_is_not_ranked_against_rows_of_an_environment_as_it_was(cli, monkeypatch):
    plugin(), write("world.py", WORLD)
    cli("run", scenario("orch", "environment: world.py"), *QUICK)
    monkeypatch.setenv("SIGMA", "3")  # which changes rewards, and no action's value
    cli("run", "s.yaml", "--only", "--policy", "mine.py", *QUICK)
    assert regrets() == {"Mine": 420}


def test_a_policy_that_changes_in_a_users_environment_is_played_alone(cli, monkeypatch):
    plugin(init="self.level = int(os.environ.get('KNOB', 1))"), write("world.py", WORLD)
    cli("run", scenario(more="environment: world.py"), *QUICK)
    monkeypatch.setenv("KNOB", "2")
    said = cli("run", "s.yaml", "--only", "--policy", "Mine", *QUICK).err
    assert "The environment" not in said and regrets() == {"uniform": 60, "Mine": 240}


def test_a_changed_metric_is_measured_again_and_never_mixed(cli, monkeypatch):
    plugin()
    write("m.py", "import os\ndef m(trace): return trace.actions.max() * int(os.getenv('K', 1))")
    cli("run", scenario(more=f"instance: {INSTANCE}\nmetrics: m.py"), *QUICK)
    assert regrets("metrics.m") == {"uniform": 20, "Mine": 1}
    monkeypatch.setenv("K", "3")
    said = cli("run", "s.yaml", "--only", "--policy", "mine.py(level=2)", *QUICK).err
    assert "The metric m has changed" in said
    assert pd.Series(regrets("metrics.m")).dropna().to_dict() == {"Mine(level=2)": 6}
    cli("run", "s.yaml", *QUICK)
    assert regrets("metrics.m") == {"uniform": 60, "Mine": 3, "Mine(level=2)": 6}


def test_stored_candidates_of_a_tuning_are_checked(cli, monkeypatch):
    plugin(init="self.level += int(os.environ.get('KNOB', 0))")
    scenario("{name: mine.py, tune: {level: {integers: [1, 8]}}}")
    keys = {"budget": 8, "tuning_seeds": 2, **LOCAL}
    assert set(capbench.tune("s.yaml", **keys).trials["params.level"]) == {7}
    monkeypatch.setenv("KNOB", "3")
    assert set(capbench.tune("s.yaml", **keys).trials["params.level"]) == {4}


DECORATORS = {
    "guvectorize": "@numba.guvectorize(['i8[:], i8[:]'], '(n)->(n)', cache=True)\n"
    "def fill(x, out): out[:] = helper.level()\nread = lambda: fill(np.zeros(1, int))[0]",
    "cfunc": "@numba.cfunc('i8()', cache=True)\ndef c(): return helper.level()\nread = c.ctypes",
    "njit": "@numba.njit(cache=True)\ndef read(): return helper.level()",
}


@pytest.mark.parametrize("decorator", DECORATORS)
def test_no_cache_of_numbas_gives_old_code(cli, decorator):
    plugin(top=f"import numba, helper\n{DECORATORS[decorator]}", init="self.level = read()")
    for level in (2, 5):
        write("helper.py", f"import numba\nlevel = numba.njit(lambda: {level})")
        cli("run", scenario("mine.py"), *QUICK)
    assert regrets() == {"Mine": 360}
    assert not list(Path().rglob("*.nbi"))


def test_on_ray_a_policy_and_an_environment_are_checked_where_they_play():
    plugin(top="LEVEL = int(open('w.txt').read())", init="self.level = LEVEL")
    write("world.py", WORLD), write("w.txt", "1")
    scenario(more="environment: world.py")
    Program("run", "s.yaml", "--no-trial-runs").wait()
    write("w.txt", "2")
    assert "Mine has changed" in Program("run", "s.yaml", "--no-trial-runs").wait().err
    assert regrets() == {"uniform": 60, "Mine": 240}
    assert "World has changed" in Program("run", "s.yaml", "--no-trial-runs", BEST="12").wait().err
    assert regrets() == {"uniform": 180, "Mine": 360}
