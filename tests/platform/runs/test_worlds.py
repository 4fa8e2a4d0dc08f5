"""Scenarios with changes, environments and metrics, from the file to the leaderboard."""

import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import capbench
from capbench import InputError
from capbench.scenario.loading import Overrides, load_all, load_text
from capbench.scenario.overrides import parse_overrides
from commands import QUICK, all_runs, mlflow_client, plugin, scenario, write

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
OWN = """
horizon: 60
seeds: 3
environment: {name: worlds.py:hard, params: {gap: 2}}
policies: [uniform, cap-ts]
"""


def ran(done):
    return int((re.search(r"Running (\d+) trial", done.err) or [0, 0])[1])


@pytest.mark.slow
def test_editing_an_environment_makes_a_new_setting_and_editing_a_metric_does_not(cli, store):
    def run(text, more=""):
        write("lab/worlds.py", text)
        count = ran(cli("run", write("lab/s.yaml", OWN + more), *QUICK))
        board = capbench.load().leaderboard().set_index("policy")
        return count, board["setting_id"].iloc[0], board.loc["uniform"].get("metrics.fairness")

    metric = "metrics: [{name: fairness.py, better: higher}]"
    count, first, _ = run(WORLDS)
    assert count == 6
    count, edited, _ = run(WORLDS.replace("0.5", "0.6"))
    assert (count, edited != first) == (6, True)
    assert run(WORLDS) == (0, first, None)
    for factor, played in [(1, 6), (2, 6), (1, 0)]:
        write("lab/fairness.py", FAIRNESS.replace("return ", f"return {factor} * "))
        assert run(WORLDS, metric) == (played, first, factor / 2)


def test_a_metric_cannot_change_the_instance_of_later_trials(store):
    write("m.py", "def peak(trace):\n    trace.instance.demand['plays'].sort()\n    return 0")
    instance = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "sigma": 0.5}
    instance["demand"] = {"every": 10, "plays": [4, 1]}
    keys = {"horizon": 15, "seeds": 3, "instance": instance, "policies": ["uniform"]}
    # Ten rounds of [2, 2] for [3, 1] lose 2 each, and [1, 0] is the best for one play.
    assert (
        capbench.run({**keys, "metrics": ["m.py"]}, **LOCAL).trials["regret"].tolist() == [20] * 3
    )


def test_a_world_of_ones_own_gets_all_that_a_policy_gets(cli, store):
    write("worlds.py", WORLDS + FAIRNESS)
    more = """
settings:
  - {horizon: 40, environment.gap: 0.4}
  - {horizon: 160, environment.gap: 0.2}
metrics: [overload, moves, {name: worlds.py:fairness, better: higher, sweep: {arm: [0, 1]}}]
"""
    out = cli("run", write("s.yaml", OWN + more), "--backend", "local").out
    assert "s: horizon=160, gap=0.2 (3 seeds, horizon 160)" in out
    assert "metrics.fairness(arm=1)" in out
    results = capbench.load()
    row = results.trials.query("policy == 'cap-ts' and seed == 2").iloc[1]
    instance = capbench.instance_of("s.yaml", seed=2, setting="horizon=160, gap=0.2")
    trial = capbench.simulate("cap-ts", instance, horizon=160, seed=2, trace=True)
    assert (row["regret"], row["environment.gap"]) == (trial.regret, 0.2)
    assert row["metrics.fairness(arm=1)"] == trial.actions[:, 1].sum() / trial.actions.sum()
    assert row["metrics.moves"] >= np.abs(np.diff(trial.actions[:, 1])).sum() > 0
    (axes,) = results.plot("regret-by-horizon").axes
    assert axes.lines[0].get_xdata().tolist() == [40, 160]

    with mlflow_client() as client:
        entry, (request,) = all_runs(client, "entry")[0], all_runs(client, "request")
        assert entry.data.params["environment"] == "worlds.py:hard"
        assert all(
            "metrics.moves" in run.data.metrics for run in (entry, *all_runs(client, "trial"))
        )
        assert client.list_artifacts(entry.info.run_id, "environment")[0].path.endswith("worlds.py")
        resolved = client.download_artifacts(request.info.run_id, "scenario.yaml", ".")
    assert ran(cli("run", resolved, *QUICK)) == 0
    command = shlex.split(request.data.tags["provenance.reproduce"])
    assert ran(cli(*command[1:], *QUICK)) == 0


def test_an_environment_that_raises_fails_its_own_trials_and_can_be_replayed(
    cli, store, monkeypatch
):
    write("worlds.py", WORLDS.replace("    utility =", "    1 / (gap - 3)\n    utility ="))
    done = cli("run", write("s.yaml", OWN + "sweep: {environment.gap: [2, 3]}"), *QUICK, status=1)
    assert "s (gap=3), seed 0, making the environment: ZeroDivisionError" in done.err
    assert 'worlds.py", line 6, in hard' in done.err and "simulator.py" not in done.err
    assert capbench.load().trials["status"].tolist() == ["ok"] * 6 + ["failed"] * 6
    command = shlex.split(re.search(r"debugger:\n +(.*)", done.err)[1])
    monkeypatch.setattr(sys, "stdin", io.StringIO("p gap * 1111\nq\n"))
    assert "3333.0" in cli(*command[1:], status=1).out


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
    flags = ["run", scenario("uniform", f"metrics: [{metrics}, moves]"), *QUICK]
    done = cli(*flags, status=1)
    assert capbench.load().leaderboard()[["rank", "metrics.moves"]].to_numpy().tolist() == [[1, 0]]
    for name, cause in causes.items():
        assert f"The metric {name} failed on tiny, seed 0: {cause}" in done.err
        assert f"uniform has no metrics.{name}" in done.out and "earlier" not in done.err
        assert cause in capbench.load(metric=f"{name}:lower").leaderboard()["note"].item()
    assert ran(cli(*flags, status=1)) == 4


def test_the_built_in_metrics_count_settled_rounds_at_any_horizon(store):
    instance = {"capacity": [3, 2], "utility": [4, 2], "plays": 8, "sigma": 1}
    instance["changes"] = [{"at": 101, "arm": 0, "capacity": 0}]
    keys = {"horizon": 10**11, "seeds": 1, "instance": instance, "policies": "uniform"}
    row = capbench.run(keys, set={"metrics": ["overload", "moves"]}, **LOCAL).trials.iloc[0]
    assert (row["metrics.overload"], row["metrics.moves"]) == (3 * 100 + 6 * (10**11 - 100), 0)


def test_run_takes_a_mapping_with_pythons_own_values(store):
    def flat(rng, horizon, *, size: int = 1):
        return capbench.Instance(capacity=[size], utility=[1], plays=9, sigma=0)

    def first(trace):
        return trace.rewards[0, 0] + trace.instance.plays

    keys = {"horizon": np.int64(5), "seeds": range(2), "environment": flat, "metrics": [first]}
    keys |= {"sweep": {"environment.size": np.arange(2, 4)}, "policies": ("uniform",)}
    trials = capbench.run(keys, **LOCAL).trials
    assert trials["metrics.first"].tolist() == [11, 11, 12, 12]
    assert set(capbench.load("unnamed").trials["setting"]) == {"size=2", "size=3"}
    instance = {"capacity": np.array([3, 2]), "utility": (4, 2), "plays": 6, "sigma": np.ones(2)}
    results = capbench.run(
        {"name": "b", "horizon": 9, "instance": instance}, policies="orch", **LOCAL
    )
    assert len(results.trials) == 20
    with pytest.raises(InputError, match=r"^instance.sigma: must be at least 0"):
        capbench.run({"horizon": 9, "instance": instance | {"sigma": -1}, "policies": "orch"})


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


CHANGING = """\
horizon: 2000
instance:
  capacity: [12, 20, 7]
  utility: [4, 2, 9]
  plays: 45
  sigma: [0.5, 0.5, 2]
  changes:
    - {at: 1000, arm: 2, capacity: 0}
    - {at: 1500, arm: 2, capacity: 7, utility: 8}
    - {every: 250, capacity: {integers: [5, 25]}}
  demand: {every: 10, plays: [20, 45, 30]}
policies: uniform
"""
CURVES = "instance: {curves: {a: {1: 1}, h100: {2: 3}}, plays: 4, sigma: 1, changes: [%s]}\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("at: 1500", "at: 2001", r"9: instance.changes\[1\].at: .* after the horizon of 2,000"),
        ("arm: 2, capacity: 0", "arm: 3, capacity: 0", r"8: .*\[0\].arm: there is no arm 3"),
        ("arm: 2, capacity: 0", "arm: big, capacity: 0", r"8: .*no arm 'big'"),
        ("capacity: 0", "capacity: -1", r"8: .*\[0\].capacity: must be at least 0"),
        ("capacity: 0", "scale: 0", r"8: .*\[0\].scale: does not fit these arms"),
        ("capacity: 0", "capcity: 0", r"8: .*Did you mean 'capacity'"),
        (", capacity: 0", "", r"8: instance.changes\[0\]: changes nothing"),
        ("at: 1000, ", "", r"8: .*at: is missing"),
        ("[5, 25]", "[25, 5]", r"10: .*\[2\].capacity.integers: the range is reversed"),
        ("{integers: [5, 25]}", "[5, 25]", r"10: .*write \{choice: \[5, 25\]\}"),
        ("every: 250", "every: 0", r"10: .*every: must be at least 1"),
        ("horizon: 2000", "horizon: 1e9", r"7: instance.changes: makes 4,000,001 .* 1,000,000"),
        ("20, 45, 30", "20, 46", r"11: instance.demand.plays: has 46, above `plays`, which is 45"),
        ("every: 10, ", "", r"11: instance.demand: must have `every` and `plays`"),
        ("0.5, 0.5, 2", "0.5, 2", r"6: instance.sigma: has 2 values, but there are 3 arms"),
        ("policies", "environment: delayed\npolicies", r"12: environment: cannot stand beside"),
        (
            "policies",
            "metrics: [overlod]\npolicies",
            r"12: metrics\[0\]: .*Did you mean 'overload'",
        ),
        ("policies", "metrics: [moves, moves]\npolicies", r"12: metrics\[1\]: a second metric"),
        ("policies", "metrics: {name: moves, better: up}\npolicies", r"12: metrics.better: "),
        ("policies", "settings: {horizon: 1}\npolicies", r"12: settings: must be a list"),
        ("policies", "settings:\n- {}\n- {cost: -1}\npolicies", r"14: settings\[1\].cost: must be"),
        ("policies", "settings: [{cost: 1}]\nsweep: {cost: [2]}\npolicies", r"12: .*is swept too"),
        ("policies", "settings: [{cost: 1}, {cost: 1.0}]\npolicies", r"12: settings: .*twice"),
        (
            "policies",
            "sweep: {environment.a: [1]}\npolicies",
            r"12: .*needs a scenario with an `env",
        ),
        (
            CHANGING,
            "horizon: 9\nenvironment: delayd\npolicies: orch",
            r"2: .*Did you mean 'delayed'",
        ),
        (
            CHANGING,
            "horizon: 9\nenvironment: delayed(delay=-1)\npolicies: orch",
            r"2: .*at least 0",
        ),
        (
            CHANGING,
            "horizon: 9\nenvironment: delayed\nsweep:\n  environment.dely: [1]\npolicies: orch",
            r"4: sweep.environment.dely\[0\]: is not a parameter of Delayed. Did you mean 'delay'",
        ),
        (CHANGING, "horizon: 9\n" + CURVES % "{at: 2, arm: h10, scale: 2}", r"2: .*mean 'h100'"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(old, new, message):
    assert old in CHANGING
    with pytest.raises(InputError, match=r"^s\.yaml:" + message):
        load_text(CHANGING.replace(old, new), "s.yaml")


def ids(text, *sets):
    return [setting.id for setting in load_text(text, "s.yaml", parse_overrides(sets)).settings]


def test_what_a_settings_id_depends_on():
    edits = [
        ("at: 1000", "at: 1001"),
        ("25]", "26]"),
        ("every: 10", "every: 11"),
        ("0.5, 2", "2, 0.5"),
    ]
    assert len({ids(CHANGING.replace(*edit))[0] for edit in [("", ""), *edits]}) == 5
    assert ids(CHANGING.replace("1000", "'1e3'") + "metrics: moves") == ids(CHANGING)
    assert ids(CHANGING, "sigma=[1, 1, 1]") == ids(CHANGING, "sigma=1")
    static = re.sub(r"(?s)  changes.*policies", "policies", CHANGING)
    assert ids(static, "changes=[]") == ids(static)
    by_name, by_place = (
        ids("horizon: 9\npolicies: orch\n" + CURVES % f"{{at: 2, arm: {arm}, scale: 2}}")
        for arm in ("h100", 1)
    )
    assert by_name == by_place
    delayed = "horizon: 9\npolicies: orch\nenvironment: delayed"
    assert (
        ids(delayed)
        == ids(delayed + "(delay=2)", "environment.delay=5")
        != ids(delayed + "(delay=2)")
    )


def test_sweep_multiplies_settings_and_set_replaces_a_key_in_them():
    text = (
        CHANGING + "settings: [{horizon: 2000, cost: 1}, {horizon: 4000}]\nsweep: {plays: [45, 50]}"
    )
    names = [setting.name for setting in load_text(text, "s.yaml").settings]
    assert names == [
        f"{row}, plays={n}" for row in ("horizon=2000, cost=1", "horizon=4000") for n in (45, 50)
    ]
    assert len(ids(text, "horizon=3000")) == 4
    assert len(ids(text, "horizon=3000", "cost=0")) == 2


def test_limits_and_clashes_are_found_before_anything_runs():
    write("m.py", "def mine(trace): return 0")
    with pytest.raises(InputError, match="--set metrics: a metric of your own needs every round"):
        ids(CHANGING, "metrics=m.py", "horizon=2e7")
    plugin("a/mine.py", select="import shared"), write("a/shared.py", "A = 1")
    write("b/worlds.py", WORLDS + "import shared"), write("b/shared.py", "B = 1")
    with pytest.raises(InputError, match="each have a module shared"):
        load_all(
            [write("s.yaml", OWN.replace("worlds", "b/worlds"))], Overrides(policies=["a/mine.py"])
        )


@pytest.mark.slow
def test_a_new_environment_passes_its_check_and_runs(cli, store):
    steps = cli("new-environment", "my-world").out.splitlines()[1:]
    assert "µs a round" in cli(*steps[0].split()[1:], "--horizon", 50).out
    assert (
        "shared=0.9" in cli(*steps[1].split()[1:], "--seeds", 1, "--set", "horizon=9", *QUICK).out
    )
    Path("my_world.py").unlink()
    assert "my-world.yaml exists already" in cli("new-environment", "my-world", status=2).err
    assert not Path("my_world.py").exists()
    assert "delay=5" in cli("environments").out and "overload" in cli("metrics").out


@pytest.mark.parametrize(
    ("old", "new", "check", "advice"),
    [
        ("np.where(action > 0, reward, 0)", "reward[1:]", "steps", "round 1, in the environment"),
        ("np.where(action > 0, reward, 0)", "reward / action.sum()", "steps", "with no plays"),
        ("horizon=horizon", "horizon=5", "steps", "its problem has the horizon 5"),
        ("self.rng = rng", "self.rng = np.random.default_rng()", "seed", "differed"),
        ("self.rng = rng", "self.rng = rng; np.random.seed(1)", "seed", "global random"),
        ("arm_noise =", "self.rng.random(action.sum()); arm_noise =", "noise", "other random"),
        ("self.rng = rng", "self.rng = rng = np.random.default_rng(0)", "seed", "the same trial"),
        (
            "arm_noise =",
            "vars(self).setdefault('more', {0: [np.random.RandomState(1)]})[0][0].rand(sum(action))"
            "; arm_noise =",
            "noise",
            "other random",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_failure_of_the_check_says_what_to_change(cli, old, new, check, advice):
    cli("new-environment", "w")
    write("w.py", Path("w.py").read_text().replace(old, new))
    assert cli("check-environment", "w.py", "--horizon", 20, status=1).out.count("FAIL") == 1
    with pytest.raises(capbench.PluginError, match=f"(?s)FAIL  {check}: .*{advice}"):
        capbench.check_environment("w.py", horizon=20)
