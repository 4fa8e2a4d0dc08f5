"""Scenarios with changes, environments and metrics, from the file to the leaderboard."""

import io
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import capbench
from commands import QUICK, all_runs, mlflow_client, scenario, write
from trials_run import arguments_of, debugger_arguments, trials_run

LOCAL = {"backend": "local", "trial_runs": False}
WORLDS = """
import numpy as np
import capbench


def hard(rng, horizon, *, gap: float = 1.0):
    utility = [1, 1 + gap * rng.uniform(1, 2)]
    return capbench.Instance(capacity=[2, 2], utility=utility, plays=2, sigma=0.5)
"""
FAIRNESS = '''

# The second arm's share.
def fairness(trace, *, arm: int = 1):
    """The share of the plays that one arm got."""
    return trace.actions[:, arm].sum() / trace.actions.sum()
'''
SCENARIO = """
horizon: 60
seeds: 3
environment: {name: worlds.py:hard, params: {gap: 2}}
policies: [uniform, cap-ts]
"""


class Outcome(NamedTuple):
    trials_run: int
    setting_id: str
    fairness: float | None  # that of the policy `uniform`, if the scenario has the metric


@pytest.mark.slow
def test_editing_an_environment_makes_a_new_setting_and_editing_a_metric_does_not(cli, store):
    def run(source, more=""):
        write("lab/worlds.py", source)
        done = cli("run", write("lab/s.yaml", SCENARIO + more), *QUICK)
        row = capbench.load().leaderboard().set_index("policy").loc["uniform"]
        return Outcome(trials_run(done), row["setting_id"], row.get("metrics.fairness"))

    first = run(WORLDS)
    assert first.trials_run == 6
    edited = run(WORLDS.replace("0.5", "0.6"))
    assert edited.trials_run == 6
    assert edited.setting_id != first.setting_id
    assert run(WORLDS) == Outcome(0, first.setting_id, fairness=None)

    metric = "metrics: [{name: fairness.py, better: higher}]"
    for factor, played in [(1, 6), (2, 6), (1, 0)]:
        write("lab/fairness.py", FAIRNESS.replace("return ", f"return {factor} * "))
        assert run(WORLDS, metric) == Outcome(played, first.setting_id, fairness=factor / 2)


def test_a_metric_cannot_change_the_instance_of_later_trials(store):
    write("m.py", "def peak(trace):\n    trace.instance.demand['plays'].sort()\n    return 0")
    instance = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "sigma": 0.5}
    instance["demand"] = {"every": 10, "plays": [4, 1]}
    keys = {"horizon": 15, "seeds": 3, "instance": instance, "policies": ["uniform"]}
    trials = capbench.run({**keys, "metrics": ["m.py"]}, **LOCAL).trials
    # Ten rounds of [2, 2] for [3, 1] lose 2 each, and [1, 0] is the best for one play.
    assert trials["regret"].tolist() == [20] * 3


def test_a_world_of_ones_own_gets_all_that_a_policy_gets(cli, store):
    write("worlds.py", WORLDS + FAIRNESS)
    more = """
settings:
  - {horizon: 40, environment.gap: 0.4}
  - {horizon: 160, environment.gap: 0.2}
metrics: [overload, moves, {name: worlds.py:fairness, better: higher, sweep: {arm: [0, 1]}}]
"""
    out = cli("run", write("s.yaml", SCENARIO + more), "--backend", "local").out
    assert "s: horizon=160, gap=0.2 (3 seeds, horizon 160)" in out
    assert "metrics.fairness(arm=1)" in out
    results = capbench.load()
    row = results.trials.query("policy == 'cap-ts' and seed == 2").iloc[1]
    instance = capbench.instance_of("s.yaml", seed=2, setting="horizon=160, gap=0.2")
    trial = capbench.simulate("cap-ts", instance, horizon=160, seed=2, trace=True)
    assert row["regret"] == trial.regret
    assert row["environment.gap"] == 0.2
    assert row["metrics.fairness(arm=1)"] == trial.actions[:, 1].sum() / trial.actions.sum()
    moves_of_one_arm = np.abs(np.diff(trial.actions[:, 1])).sum()
    assert 0 < moves_of_one_arm <= row["metrics.moves"]
    (axes,) = results.plot("regret-by-horizon").axes
    assert axes.lines[0].get_xdata().tolist() == [40, 160]

    with mlflow_client() as client:
        entry = all_runs(client, "entry")[0]
        (request,) = all_runs(client, "request")
        assert entry.data.params["environment"] == "worlds.py:hard"
        for run in [entry, *all_runs(client, "trial")]:
            assert "metrics.moves" in run.data.metrics
        assert client.list_artifacts(entry.info.run_id, "environment")[0].path.endswith("worlds.py")
        resolved = client.download_artifacts(request.info.run_id, "scenario.yaml", ".")
    assert trials_run(cli("run", resolved, *QUICK)) == 0
    reproduce = arguments_of(request.data.tags["provenance.reproduce"])
    assert trials_run(cli(*reproduce, *QUICK)) == 0


def test_an_environment_that_raises_fails_its_own_trials_and_can_be_replayed(
    cli, store, monkeypatch
):
    write("worlds.py", WORLDS.replace("    utility =", "    1 / (gap - 3)\n    utility ="))
    done = cli(
        "run", write("s.yaml", SCENARIO + "sweep: {environment.gap: [2, 3]}"), *QUICK, status=1
    )
    assert "s (gap=3), seed 0, making the environment: ZeroDivisionError" in done.err
    assert 'worlds.py", line 6, in hard' in done.err
    assert "simulator.py" not in done.err
    assert capbench.load().trials["status"].tolist() == ["ok"] * 6 + ["failed"] * 6

    monkeypatch.setattr(sys, "stdin", io.StringIO("p gap * 1111\nq\n"))
    assert "3333.0" in cli(*debugger_arguments(done), status=1).out


def test_a_metric_that_fails_costs_only_its_own_value(cli, store):
    bodies = {"raises": "1 / 0", "array": "trace.actions", "writes": "trace.actions.fill(0)"}
    causes = {
        "raises": "ZeroDivisionError",
        "array": "it returned array",
        "writes": "ValueError: assignment destination is read-only",
    }
    for name, body in bodies.items():
        write(f"m_{name}.py", f"def {name}(trace):\n    return {body}")
    metrics = ", ".join(f"m_{name}.py" for name in bodies)
    command = ["run", scenario("uniform", f"metrics: [{metrics}, moves]"), *QUICK]
    done = cli(*command, status=1)
    board = capbench.load().leaderboard()
    assert board["rank"].item() == 1
    assert board["metrics.moves"].item() == 0
    assert "earlier" not in done.err
    for name, cause in causes.items():
        assert f"The metric {name} failed on tiny, seed 0: {cause}" in done.err
        assert f"uniform has no metrics.{name}" in done.out
        assert cause in capbench.load(metric=f"{name}:lower").leaderboard()["note"].item()
    assert trials_run(cli(*command, status=1)) == 4


def test_the_built_in_metrics_count_settled_rounds_at_any_horizon(store):
    instance = {"capacity": [3, 2], "utility": [4, 2], "plays": 8, "sigma": 1}
    instance["changes"] = [{"at": 101, "arm": 0, "capacity": 0}]
    keys = {"horizon": 10**11, "seeds": 1, "instance": instance, "policies": "uniform"}
    row = capbench.run(keys, set={"metrics": ["overload", "moves"]}, **LOCAL).trials.iloc[0]
    assert row["metrics.overload"] == 3 * 100 + 6 * (10**11 - 100)
    assert row["metrics.moves"] == 0


def test_the_share_of_the_best_value_is_plotted_with_the_changes(store):
    instance = {"capacity": [3, 3], "utility": [1, 1], "plays": 6, "sigma": 1}
    instance["changes"] = [
        {"at": 101, "arm": 0, "capacity": 1},
        {"at": 101, "arm": 1, "capacity": 5},
    ]
    keys = {"horizon": 200, "seeds": 2, "instance": instance, "policies": "uniform"}
    results = capbench.run(keys, **LOCAL)
    share, change = results.plot("share").axes[0].lines
    assert share.get_ydata() == pytest.approx([1] * 100 + [4 / 6] * 100)
    assert change.get_xdata()[0] == 101
    assert results.leaderboard()["recovery_time"].item() == 100
    assert Path("capbench-results/plots/unnamed/share.png").exists()
