import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import capbench
from bandits import BUILT_INS, best_value, instances, value
from bandits import stepped as from_python
from capbench import Instance, NotApplicable, Policy, PolicyError, simulate
from capbench_policies.pc_capul import PcCapUL

SMALL = Instance(capacity=[3, 2], utility=[4.0, 2.0], plays=6, cost=0.1, sigma=0.5)
METRICS = ("regret", "converged", "convergence_time", "optimal_from", "wrong_capacities")


class Script(Policy):
    """Plays given actions and reports given bounds, the last of each for ever."""

    def __init__(self, problem, rng, *, actions, bounds=(None,)):
        super().__init__(problem, rng)
        self.actions, self.bounds, self.t = actions, bounds, 0

    def select(self):
        return self.actions[min(self.t, len(self.actions) - 1)]

    def update(self, action, reward):
        self.t += 1

    def capacity_bounds(self):
        return self.bounds[min(self.t, len(self.bounds)) - 1]


def scripted(actions, bounds=(None,), instance=SMALL, horizon=10, **options):
    params = {"actions": actions, "bounds": bounds}
    return simulate(Script, instance, horizon=horizon, params=params, **options)


def assert_same(one, other):
    assert [getattr(one, name) for name in METRICS] == [getattr(other, name) for name in METRICS]
    np.testing.assert_equal(one.rounds, other.rounds)
    np.testing.assert_equal(one.arms, other.arms)


@settings(max_examples=60)
@given(instance=instances(), horizon=st.sampled_from([1, 2, 40, 300]), seed=st.integers(0, 99))
def test_actions_are_legal_and_regret_equals_brute_force(instance, horizon, seed):
    best = best_value(instance)
    for policy in BUILT_INS:
        note(policy)
        assert_legal_with_the_right_regret(policy, instance, best, horizon, seed)


def assert_legal_with_the_right_regret(policy, instance, best, horizon, seed):
    try:
        stepped = simulate(from_python(policy), instance, horizon=horizon, seed=seed, trace=True)
    except NotApplicable as reason:
        assert "needs" in str(reason)
        return
    assert stepped.actions.min() >= 0
    assert stepped.actions.sum(axis=1).max() <= instance.plays
    gaps = best - np.array([value(instance, a) for a in stepped.actions.tolist()])
    assert stepped.regret >= 0
    rounds = stepped.rounds
    assert rounds["regret"] == pytest.approx(np.cumsum(gaps)[rounds["round"] - 1], abs=1e-9)
    last_miss = max(np.flatnonzero(gaps > 1e-9), default=-1) + 1
    assert stepped.optimal_from == (last_miss + 1 if last_miss < horizon else None)
    # The compiled loop, closed form included, against stepping every round from Python.
    assert_same(simulate(policy, instance, horizon=horizon, seed=seed), stepped)


class NeverSettles(PcCapUL):
    settled = False


@given(instance=instances(most_plays=14), seed=st.integers(0, 99))
def test_the_closed_form_equals_stepping_to_the_horizon(instance, seed):
    if instance.scarce:
        stepped = simulate(NeverSettles, instance, horizon=400, seed=seed)
        assert_same(simulate("pc-capul", instance, horizon=400, seed=seed), stepped)


def test_a_settled_policy_is_asked_for_2000_rounds_more():
    calls = []

    class Settles(Policy):
        def select(self):
            calls.append("select")
            return [3, 3] if self.settled else [1, 1]

        def update(self, action, reward):
            calls.append("update")
            self.settled = True

    trial = simulate(Settles, SMALL, horizon=10**9)
    assert calls == ["select", "update"] * 2002
    assert trial.regret == pytest.approx(9.7 + 0.1 * (10**9 - 1), rel=1e-14)
    assert trial.optimal_from is None


def test_convergence_is_the_first_round_from_which_the_bounds_stay_met():
    met, half = ([3, 2], [3, 2]), ([3, 1], [3, 2])
    trial = scripted([[3, 2]], [met, half, half, met])
    assert (trial.converged, trial.convergence_time, trial.wrong_capacities) == (True, 4, 0)
    assert trial.arms["convergence_time"].tolist() == [1, 4]
    assert trial.rounds["lower"][:4].tolist() == [5, 4, 4, 5]
    assert scripted([[3, 2]], [met, None, met]).convergence_time == 3
    wrong = scripted([[3, 2]], [met, ([4, 2], [4, 2])])
    assert (wrong.converged, wrong.convergence_time, wrong.wrong_capacities) == (False, None, 1)
    silent = scripted([[3, 2]])
    assert (silent.converged, silent.convergence_time, silent.wrong_capacities) == (None,) * 3
    assert (silent.regret, silent.optimal_from) == (0, 1)


def test_a_capacity_above_the_plays_counts_as_the_plays():
    instance = Instance(capacity=[9], utility=[1], plays=4, sigma=0)
    assert scripted([[4]], [([4], [4])], instance).converged


def test_another_action_of_the_best_value_has_no_regret():
    instance = Instance(capacity=[3, 3, 3], utility=[0.1] * 3, plays=6, cost=0.03, sigma=0)
    trial = scripted([[1, 2, 3]], instance=instance)
    assert (trial.regret, trial.optimal_from) == (0, 1)


def test_rewards_follow_their_model():
    def rewards(**model):
        instance = Instance(capacity=[3, 2, 1], utility=[0.8, 0.25, 1], plays=9, **model)
        return scripted([[2, 5, 0]], instance=instance, horizon=20_000, trace=True).rewards

    for model, deviations in [
        ({"sigma": 0.5}, [0.5, 0.5, 0]),
        ({"sigma": 0.5, "reward": "per-play"}, [1, 1, 0]),
        ({"noise": "bernoulli", "reward": "per-play"}, [2 * 0.16**0.5, 2 * 0.1875**0.5, 0]),
    ]:
        found = rewards(**model)
        assert found.mean(axis=0) == pytest.approx([1.6, 0.5, 0], abs=0.03)
        assert found.std(axis=0) == pytest.approx(deviations, abs=0.02)
    assert set(found.ravel()) == {0, 2}


def test_every_policy_meets_the_same_noise():
    one = scripted([[1, 1]], trace=True).rewards - [4, 2]
    other = scripted([[0, 3], [3, 3]], trace=True).rewards - [12, 4]
    assert one[1:] == pytest.approx(other[1:])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([1, 1, 1], r"3 values for 2 arms"),
        ([1, 1.5], r"1\.5 for arm 1"),
        ([-1, 2], r"-1 for arm 0"),
        ([float("nan"), 1], r"nan for arm 0"),
        ([float("inf"), 1], r"inf for arm 0"),
        ([4, 3], r"7 plays, but only 6"),
        ([2**62, 2**62], r"only 6"),
        (np.array([2**64 - 1, 1], np.uint64), r"for arm 0"),
        ([[1, 1]], r"shape \(1, 2\)"),
        (None, r"None; it must be 2 whole numbers"),
        (["1", "1"], r"whole numbers"),
    ],
)
def test_an_illegal_action_is_named_with_its_seed_and_round(action, message):
    with pytest.raises(PolicyError, match=message) as caught:
        scripted([[1, 1], [1, 1], action], seed=7)
    assert caught.value.__notes__ == ["seed 7, round 3"]


def test_whole_numbers_of_any_type_are_legal():
    actions = [(3, 2), np.array([3.0, 2.0]), np.array([3, 2], np.uint8), np.array([3, 0, 2])[::2]]
    assert scripted(actions).regret == 0


def test_a_policy_cannot_alter_its_regret_through_arrays():
    class Tampers(Policy):
        def select(self):
            self.kept = np.array([1, 1])
            return self.kept

        def update(self, action, reward):
            assert reward.base is None
            self.kept[:] = action[:] = [3, 2]
            reward[:] = 0

    assert simulate(Tampers, SMALL, horizon=10).regret == pytest.approx(97)
    assert simulate(Tampers, SMALL, horizon=10, trace=True).actions.tolist() == [[1, 1]] * 10


def test_nothing_that_a_policy_is_handed_leads_to_the_hidden_values():
    handed = []

    class Looks(Script):
        def update(self, action, reward):
            handed.extend([vars(self.problem), action.base, reward.base])
            handed.append(self.rng.bit_generator.seed_seq.entropy.tolist())

    simulate(Looks, SMALL, horizon=1, seed=12345, params={"actions": [[1, 1]]})
    told = {"arms", "plays", "horizon", "cost", "sigma", "scarce", "reward"}
    told |= {"groups", "decentralised", "extra", "player", "players"}
    assert (set(handed[0]), handed[1], handed[2]) == (told, None, None)
    assert 12345 not in handed[3]


def test_a_policy_cannot_withdraw_after_it_has_played():
    class Quits(Script):
        def update(self, action, reward):
            raise NotApplicable("this is going badly")

    with pytest.raises(PolicyError, match="only a constructor"):
        simulate(Quits, SMALL, horizon=5, params={"actions": [[1, 1]]})


def test_a_subclass_of_a_built_in_runs_its_overrides_to_the_end():
    class Rests(PcCapUL):
        t = 0

        def select(self):
            self.t += 1
            return super().select() * (self.t != 500)

    plain = simulate("pc-capul", SMALL, horizon=500)
    assert simulate(Rests, SMALL, horizon=500).regret == pytest.approx(plain.regret + 15.5)


@pytest.mark.parametrize("horizon", [1, 256, 257, 2000, 10**9, 10**12])
def test_the_rounds_table_is_short_dense_at_first_and_ends_at_the_horizon(horizon):
    rounds = simulate("uniform", SMALL, horizon=horizon).rounds["round"]
    assert len(rounds) <= 256
    assert rounds[-1] == horizon
    assert rounds[:40].tolist() == list(range(1, 41))[:horizon]
    assert (
        0
        < np.diff(rounds, prepend=0).min()
        <= np.diff(rounds, prepend=0).max()
        <= horizon / 128 + 1
    )


def test_memory_does_not_grow_with_the_horizon():
    abundant = Instance(capacity=[3, 2], utility=[4.0, 2.0], plays=4, sigma=0.5)

    def peak(horizon):
        gc.collect(1)
        tracemalloc.start()
        capbench.simulate("orch", abundant, horizon=horizon)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    simulate("orch", abundant, horizon=10)
    assert peak(2_000_000) < 1.2 * peak(100_000)


def test_diagnostics_are_numbers_and_empty_ones_are_left_out():
    def reporting(diagnostics):
        cls = type("Reports", (Script,), {"diagnostics": lambda self: diagnostics})
        return simulate(cls, SMALL, horizon=1, params={"actions": [[1, 1]]}).diagnostics

    assert reporting({"a": np.int64(3), "b": float("nan"), "c": True}) == {"a": 3, "c": 1}
    with pytest.raises(PolicyError, match="one number"):
        reporting({"a": [1, 2]})
