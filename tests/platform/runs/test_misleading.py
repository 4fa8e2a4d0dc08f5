"""Broken promises, meddling metrics and other ways to a number that only looks right."""

import math
import re

import pytest

import capbench
from commands import QUICK, Program, all_runs, mlflow_client, plugin, scenario, until, write

pytestmark = pytest.mark.usefixtures("store", "no_figures")
STILL = {"capacity": [3, 2, 4], "utility": [4.0, 2.0, 1.0], "plays": 11, "sigma": 0.5}


class Early(capbench.Policy):
    """Says that it is settled from round 11 on, and moves in round `moves`."""

    def __init__(self, problem, rng, *, moves: int = 0):
        super().__init__(problem, rng)
        self.t, self.moves, self.is_dead = 1, moves or math.inf, False

    def select(self):
        return [1, 1, 1] if self.t < self.moves and not self.is_dead else [0, 2, 4]

    def update(self, action, reward):
        self.t, self.is_dead = self.t + 1, self.is_dead or reward[0] < 0.5
        self.settled = self.t > 10

    def diagnostics(self):
        return {"t": self.t}


@pytest.mark.parametrize("moves", [12, 61, 2011])
def test_a_settled_policy_that_moves_fails(moves):
    with pytest.raises(capbench.PolicyError, match=r"on \[1, 1, 1] in round 11") as caught:
        capbench.simulate(Early, capbench.Instance(**STILL), horizon=10**9, params={"moves": moves})
    assert caught.value.__notes__ == [f"seed 0, round {moves}"]


def test_a_settled_policy_that_stays_costs_little_and_keeps_its_numbers():
    trial = capbench.simulate(Early, capbench.Instance(**STILL), horizon=10**9)
    assert (trial.regret, trial.diagnostics) == ((20 - 7) * 10**9, {"t": 11})


@pytest.mark.parametrize("trace", [False, True])
def test_a_settled_policy_is_asked_again_when_the_arms_change(trace):
    def trial(arm):
        world = capbench.Instance(**STILL, changes=[{"at": 5000, "arm": arm, "capacity": 0}])
        return capbench.simulate(Early, world, horizon=9000, trace=trace)

    assert trial(2).regret == 13 * 4999 + (16 - 6) * 4001
    with pytest.raises(capbench.PolicyError, match="settled on"):
        trial(0)


def test_in_an_environment_a_settled_policy_is_asked_to_the_end():
    with pytest.raises(capbench.PolicyError, match="settled on"):
        world = "switching-cost(arms=3, utility=[9, 10])"
        capbench.simulate(Early, world, horizon=3000, params={"moves": 2900})


def test_a_run_does_not_rank_a_policy_that_moves_after_settling(cli):
    plugin(select="self.settled = True\nif self.t > 52: return [2, 2, 2]")
    assert "Mine is not ranked" in cli("run", scenario("mine.py"), *QUICK, status=1).out


@pytest.mark.parametrize(
    "capacity",
    [
        "    def __init__(self, rng, horizon):\n        self.capacity = np.array([9, 9, 10, 11])",
        "    capacity = np.array([9, 9, 10, 11])\n    def __init__(self, rng, horizon):",
        "    def __init__(self, rng, horizon):\n        self.capacity = SHARED",
    ],
)
def test_nothing_that_a_metric_does_reaches_another(capacity):
    world = f"""import threading, numpy as np, capbench
SHARED = np.array([9, 9, 10, 11])
class World(capbench.Environment):
{capacity}
        self.kept = [threading.Lock(), open(__file__), lambda: 1, (n for n in [1])]
        self.problem = capbench.Problem(arms=4, plays=8, horizon=horizon, sigma=1)
    def step(self, action):
        return capbench.Step(reward=action, value=0, best_value=1)
"""
    metrics = """
    def meddles(trace):
        capacity = trace.instance.capacity
        capacity -= 3
        trace.actions.flags.writeable = True
        trace.actions[:] = 0
        return capacity.sum()
    def total(trace):
        return trace.instance.capacity.sum() + trace.actions.sum() / 1000
    """
    write("world.py", world), write("m.py", metrics)
    keys = {"horizon": 5, "environment": "world.py", "metrics": ["m.py:meddles", "m.py:total"]}
    results = capbench.run(keys, policies="uniform", seeds=3, backend="local", trial_runs=False)
    assert (
        results.trials[["metrics.meddles", "metrics.total"]].to_numpy().tolist()
        == [[27, 39.04]] * 3
    )


def test_nan_is_a_metrics_failure_and_no_trials(cli):
    write("m.py", "def m(trace): return float('nan')")
    said = cli("run", scenario(more="metrics: m.py"), *QUICK, status=1).err
    assert "The metric m failed on tiny, seed 0: it returned nan" in said
    assert "A metric failed on 8 trials" in said and "trials failed" not in said


def test_there_is_no_mean_over_only_some_seeds(cli):
    write("m.py", "def m(trace): return None if trace.rewards[0, 0] > 10 else 1")
    printed = cli("run", scenario("uniform", "metrics: m.py"), "--seeds", 20, *QUICK).out
    results = capbench.load()
    empty = results.trials["metrics.m"].isna().sum()
    assert 0 < empty < 20 and f"no mean of metrics.m: it is empty on {empty} of 20" in printed
    assert "metrics.m" not in results.leaderboard().dropna(axis=1)


def test_no_metric_lingers_in_mlflow(cli):
    def metrics(kind):
        with mlflow_client() as client:
            return all_runs(client, kind)[-1].data.metrics

    plugin()
    write("m.py", "def m(trace): return 7")
    local = ["--backend", "local", "--seeds", 1]
    cli("run", scenario("mine.py", "metrics: m.py"), *local)
    assert metrics("entry")["metrics.m"] == metrics("trial")["metrics.m"] == 7
    write("m.py", "def m(trace): return None")
    cli("run", "tiny.yaml", *local)
    assert math.isnan(metrics("entry")["metrics.m"]) and math.isnan(metrics("trial")["metrics.m"])
    write("m.py", "def m(trace): return 7")
    assert "Nothing to simulate" in cli("run", "tiny.yaml", *local).err
    assert metrics("entry")["metrics.m"] == metrics("trial")["metrics.m"] == 7


@pytest.mark.parametrize("backend", ["local", "ray"])
@pytest.mark.slow
def test_a_plugin_that_hangs_is_shown_at_its_line(backend):
    path = plugin(select="while self.t == 7 and os.path.exists('hold'): time.sleep(0.05)")
    write("hold", "")
    running = Program("run", scenario("mine.py"), "--backend", backend, "--no-trial-runs")
    until(lambda: "stands still" in running.said)
    path.with_name("hold").unlink()
    said = running.wait().err
    assert re.search(
        r'Mine stands still in round 7 of seed \d, at:\n  File ".*mine.py", line 12', said
    )
    assert set(capbench.load().trials["status"]) == {"ok"}
