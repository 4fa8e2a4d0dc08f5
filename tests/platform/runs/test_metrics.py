"""A metric that meddles, fails or is empty leaves no number that only looks right."""

import math

import pytest

import capbench
from commands import QUICK, all_runs, mlflow_client, plugin, scenario, write

pytestmark = pytest.mark.usefixtures("store", "no_figures")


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
    write("world.py", world)
    write("m.py", metrics)
    keys = {"horizon": 5, "environment": "world.py", "metrics": ["m.py:meddles", "m.py:total"]}
    results = capbench.run(keys, policies="uniform", seeds=3, backend="local", trial_runs=False)
    assert results.trials["metrics.meddles"].tolist() == [27] * 3
    assert results.trials["metrics.total"].tolist() == [39.04] * 3


def test_nan_is_a_metrics_failure_and_no_trials(cli):
    write("m.py", "def m(trace): return float('nan')")
    messages = cli("run", scenario(more="metrics: m.py"), *QUICK, status=1).err
    assert "The metric m failed on tiny, seed 0: it returned nan" in messages
    assert "A metric failed on 8 trials" in messages
    assert "trials failed" not in messages


def test_there_is_no_mean_over_only_some_seeds(cli):
    write("m.py", "def m(trace): return None if trace.rewards[0, 0] > 10 else 1")
    printed = cli("run", scenario("uniform", "metrics: m.py"), "--seeds", 20, *QUICK).out
    results = capbench.load()
    empty = results.trials["metrics.m"].isna().sum()
    assert 0 < empty < 20
    assert f"no mean of metrics.m: it is empty on {empty} of 20" in printed
    assert "metrics.m" not in results.leaderboard().dropna(axis=1)


def logged_metric(kind):
    """Return the metric `m` as MLflow has it on the oldest run of a kind."""
    with mlflow_client() as client:
        return all_runs(client, kind)[-1].data.metrics["metrics.m"]


def test_no_metric_lingers_in_mlflow(cli):
    flags = ["--backend", "local", "--seeds", 1]
    plugin()
    write("m.py", "def m(trace): return 7")
    cli("run", scenario("mine.py", "metrics: m.py"), *flags)
    assert logged_metric("entry") == 7
    assert logged_metric("trial") == 7

    write("m.py", "def m(trace): return None")
    cli("run", "tiny.yaml", *flags)
    assert math.isnan(logged_metric("entry"))
    assert math.isnan(logged_metric("trial"))

    write("m.py", "def m(trace): return 7")
    assert "Nothing to simulate" in cli("run", "tiny.yaml", *flags).err
    assert logged_metric("entry") == 7
    assert logged_metric("trial") == 7
