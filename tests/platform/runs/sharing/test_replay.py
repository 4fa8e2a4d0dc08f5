"""Replaying a stored trial."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capbench
from bandits import stepped
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.simulation.simulator import run_trial
from capbench.simulation.timeline import Timeline
from capbench_tracking.plots.rendering import rendered
from commands import QUICK, plugin, scenario

pytestmark = pytest.mark.usefixtures("store", "no_figures")
LOCAL = {"backend": "local", "trial_runs": False}
TWO = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "cost": 0.5, "sigma": 0.5}


@pytest.mark.parametrize("horizon", [50, 10**10])
def test_a_replay_by_hand(horizon):
    changes = [{"at": horizon // 2 + 1, "arm": 0, "capacity": 5}]
    keys = {"horizon": horizon, "seeds": 1, "instance": {**TWO, "changes": changes}}
    trial = capbench.run(keys, policies="uniform", **LOCAL).replay("uniform", seed=0)
    # [3, 3] wastes a play on arm 1. Later the best is [5, 1]: arm 0 lacks 2·3.5, and arm 1 gains 1.
    by_arm = np.array([0 + 7, 0.5 - 1]) * horizon / 2
    assert trial.timeline["regret_by_arm"][-1].tolist() == by_arm.tolist()
    assert trial.regret == by_arm.sum()
    assert (trial.timeline["plays"] == 3).all()
    assert trial.timeline["capacity"][[0, -1]].tolist() == [[3, 2], [5, 2]]
    assert (trial.actions is None) == (horizon > 50)
    assert len(trial.timeline["round"]) <= 2000


@settings(max_examples=12)
@given(seed=st.integers(0, 99), changing=st.booleans(), horizon=st.sampled_from([1, 90, 2500]))
def test_the_timeline_has_what_stepping_sees_and_changes_no_number(seed, changing, horizon):
    instance = capbench.Instance(**TWO, demand={"every": 7, "plays": [6, 5]} if changing else None)
    stepped_policy = stepped("pc-capul")
    compiled_policy = stepped_policy.__base__
    bounds = []

    class Watched(stepped_policy):
        def capacity_bounds(self):
            bounds.append(super().capacity_bounds())
            return bounds[-1]

    plain = capbench.simulate(Watched, instance, horizon=horizon, seed=seed, trace=True)
    for policy, trace in [
        (stepped_policy, True),
        (compiled_policy, True),
        (compiled_policy, False),
    ]:
        timeline = Timeline(horizon)
        make_policy = maker(POLICY, policy, {})
        trial = run_trial(make_policy, instance, horizon, seed, trace=trace, timeline=timeline)
        columns = timeline.columns()
        assert trial.regret == plain.regret
        assert columns["regret"][-1] == plain.regret
        assert columns["regret_by_arm"].sum(axis=1) == pytest.approx(columns["regret"])

        # A row of the timeline has the mean plays of the rounds since the row before it.
        indices = timeline.rounds - 1
        spans = np.diff(indices, prepend=-1)[:, None]
        plays_so_far = (columns["plays"] * spans).cumsum(axis=0)
        assert plays_so_far == pytest.approx(plain.actions.cumsum(axis=0)[indices])

        seen_bounds = np.array(bounds)[np.minimum(indices, len(bounds) - 1)]
        assert (columns["lower"] == seen_bounds[:, 0]).all()
        assert (columns["upper"] == seen_bounds[:, 1]).all()


def test_replay_uses_the_stored_source_and_refuses_another_regret(cli):
    plugin(select="return self.rng.integers(0, 3, 3)")
    plugin("moody.py", init="self.level = int(os.path.exists('mine.py'))", name="M")
    cli("run", scenario("[mine.py, moody.py, orch]", "sweep: {cost: [0, 0.5]}"), *QUICK)
    Path("mine.py").unlink()
    stored = capbench.load().trials.query("policy == 'Mine' and seed == 3")["regret"].iloc[1]
    assert capbench.load().replay("Mine", seed=3, setting="cost=0.5").regret == stored

    def replay(policy, *flags, status=2):
        return cli("replay", "tiny", "--policy", policy, "-o", "f.pdf", *flags, status=status)

    assert "played again, seed 0" in replay("M", "--seed", 0, "--setting", "cost=0", status=1).err
    assert "as stored" in replay("orch", "--seed", 0, "--setting", "cost=0", status=0).out
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    assert "Name one of: cost=0; cost=0.5" in replay("orch", "--seed", 0).err
    assert "Its seeds are: 0..3" in replay("orch", "--seed", 9, "--setting", "cost=0").err
    assert "Did you mean 'orch'" in replay("orc", "--seed", 0).err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "changes", "policy", "panels"),
    [
        ("quickstart", {"arms": 200}, "pc-capul", 12 + 3),
        ("llm-serving/curves", {}, "uniform", None),
        ("worlds/delayed", {"environment.delay": 2}, "orch", 11),
    ],
)
@pytest.mark.slow
def test_the_figure_of_any_world(name, changes, policy, panels):
    results = capbench.run(
        name, policies=policy, only=True, seeds=1, set={**changes, "horizon": 30}, **LOCAL
    )
    trial = results.replay(policy, seed=0)
    figure = trial.plot()
    assert rendered(figure, "png")
    assert len(figure.axes) == (panels or 1 + trial.timeline["plays"].shape[1])


def test_replay_finds_its_setting_in_a_list_of_any_order():
    points = [
        {"arms": 3, "horizon": 20},
        {"arms": 4, "horizon": 20},
        {"arms": 3, "horizon": 40},
        {"arms": 4, "horizon": 40},
    ]
    instance = {"capacity": 5, "utility": 2, "plays": 45, "cost": 0.1, "sigma": 0.5}
    keys = {"seeds": 1, "instance": instance, "settings": points, "policies": ["uniform"]}
    results = capbench.run(keys, **LOCAL)
    trial = results.replay("uniform", seed=0, setting="arms=4, horizon=20")
    assert trial.regret == pytest.approx(50)
