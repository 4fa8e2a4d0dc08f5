"""These test `cap-ts` as a user meets it."""

import dataclasses
import math
import pickle

import numpy as np
import pytest

from bandits import draw_noise
from capbench import Instance, Problem, make_policy, simulate
from capbench.common.streams import stream


def paper_instance(seed, arms=20, capacity=(10, 20), ratio=110, **keys):
    """Return an instance like the paper's. `ratio` is N/M in percent."""
    capacities = stream(seed, "capacity").integers(capacity[0], capacity[1] + 1, arms)
    return Instance(
        capacity=capacities,
        utility=stream(seed, "utility").uniform(1, 11, arms),
        plays=math.ceil(ratio * int(capacities.sum()) / 100),
        **{"cost": 0.1, "sigma": 0.5, **keys},
    )


def play_trials(seeds, horizon=2000, policy="cap-ts", **settings):
    return [
        simulate(policy, paper_instance(seed, **settings), horizon=horizon, seed=seed)
        for seed in range(seeds)
    ]


def mean_regret(*arguments, **settings):
    return np.mean([trial.regret for trial in play_trials(*arguments, **settings)])


def instance_with(capacity, utility, plays, **keys):
    return Instance(capacity=capacity, utility=utility, plays=plays, **{"sigma": 0.5, **keys})


def play_live(policy, instance, rounds, rng, applied=lambda proposal: proposal):
    """Play as a live caller does, and return the policy's proposals."""
    proposals = []
    for _ in range(rounds):
        proposals.append(policy.select())
        action = applied(proposals[-1].copy())
        mean = np.minimum(action, instance.capacity) * instance.utility
        noise = instance.sigma * draw_noise(rng, instance.noise, 1, len(action))[0]
        policy.update(action, (mean + noise) * (action > 0))
    return np.array(proposals)


def test_on_the_papers_defaults_regret_is_low_and_the_bounds_hold():
    trials = play_trials(200)
    assert np.mean([trial.regret for trial in trials]) <= 339
    assert np.mean([trial.wrong_capacities > 0 for trial in trials]) <= 20 * 2 / 2000
    assert np.mean([trial.converged for trial in trials]) >= 0.85


def test_regret_hardly_grows_with_the_horizon():
    assert mean_regret(50, 10**6) <= 1.5 * mean_regret(50)


@pytest.mark.parametrize(
    ("settings", "rival"),
    [
        ({"ratio": 100}, "pc-capul"),
        ({"ratio": 140}, "uniform"),
        ({"ratio": 300}, "pc-capul"),
        ({"ratio": 50}, "mp-se-sa"),
        ({"sigma": 4}, "pc-capul"),
        ({"sigma": 2, "assumed_sigma": 0.2}, "pc-capul"),
        ({"assumed_sigma": 5}, "pc-capul"),
        ({"sigma": 2, "noise": "student-t"}, "pc-capul"),
        ({"reward": "per-play"}, "uniform"),
        ({"capacity": (1, 60)}, "pc-capul"),
        ({"capacity": (10**5, 4 * 10**5)}, "pc-capul"),
    ],
    ids=str,
)
def test_it_has_a_tenth_of_a_rivals_regret(settings, rival):
    assert mean_regret(5, **settings) < mean_regret(5, policy=rival, **settings) / 10


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sigma": 0},
        {"cost": 0},
        {"cost": 3},
        {"ratio": 50},
        {"capacity": (10**5, 4 * 10**5)},
        {"sigma": 2, "assumed_sigma": 0.2},
        {"sigma": 2, "noise": "student-t"},
    ],
    ids=str,
)
def test_it_settles_on_the_best_action(settings):
    for seed in range(3):
        instance = paper_instance(seed, arms=6, **settings)
        policy = make_policy("cap-ts", instance.problem(10**9), seed=seed)
        rng = np.random.default_rng(seed)
        for _ in range(200):
            if policy.settled:
                break
            play_live(policy, instance, 50, rng)
        assert policy.settled
        action = policy.select()
        reward = np.minimum(action, instance.capacity) @ instance.utility
        assert reward - instance.cost * action.sum() == pytest.approx(instance.best_value, 1e-12)


@pytest.mark.parametrize(
    ("seed", "settings"), [(151, {"sigma": 2}), (8, {"sigma": 4, "ratio": 50})]
)
def test_it_recovers_from_outliers_of_twenty_sigmas(seed, settings):
    instance = paper_instance(seed, noise="student-t", **settings)
    trial = simulate("cap-ts", instance, horizon=10**6, seed=seed)
    assert trial.optimal_from is not None
    assert trial.wrong_capacities == 0


def test_it_gives_up_the_arms_that_do_not_pay():
    instance = instance_with([5, 3, 8, 4, 6], [4.0, 0.9, -2.0, 0.0, 1.2], 40, cost=1)
    for seed in range(5):
        trial = simulate("cap-ts", instance, horizon=2000, seed=seed, trace=True)
        assert trial.actions[-1].tolist() == [5, 0, 0, 0, 6]


def test_it_finds_a_small_good_arm_that_its_first_reward_hides():
    instance = instance_with([1, 40, 40], [9.0, 3.0, 2.0], 45, cost=0.1)
    for seed in range(5):
        trial = simulate("cap-ts", instance, horizon=2000, seed=seed, trace=True)
        assert trial.actions[-1].tolist() == [1, 40, 4]


def test_it_learns_bernoulli_arms():
    instance = instance_with(
        [2, 3, 2, 4], [0.9, 0.7, 0.4, 0.2], 6, reward="per-play", noise="bernoulli"
    )
    for seed in range(5):
        trial = simulate("cap-ts", instance, horizon=5000, seed=seed)
        assert trial.optimal_from is not None
        assert trial.regret < simulate("orch", instance, horizon=5000, seed=seed).regret


def test_it_loses_nothing_when_plays_are_free_and_plentiful():
    assert mean_regret(5, ratio=400, cost=0, sigma=0.01) == 0


@pytest.mark.parametrize("factor", [2.0**-60, 1e-3, 7.0, 1e40])
@pytest.mark.parametrize("settings", [{}, {"ratio": 50}, {"reward": "per-play"}], ids=str)
def test_its_actions_do_not_depend_on_the_unit_of_reward(factor, settings):
    instance = paper_instance(1, arms=6, **settings)
    scaled = dataclasses.replace(
        instance, utility=np.array(instance.utility) * factor, cost=0.1 * factor, sigma=0.5 * factor
    )
    trial = simulate("cap-ts", instance, horizon=300, trace=True)
    scaled_trial = simulate("cap-ts", scaled, horizon=300, trace=True)
    assert (trial.actions == scaled_trial.actions).all()


EDGE_CASES = {
    "one arm": instance_with([15], [6.0], 30, cost=0.1),
    "one play": instance_with([3, 2], [1.0, 2.0], 1),
    "N = K": instance_with([1, 1, 1], [1.0, 2.0, 3.0], 3, cost=0.1),
    "N < K": instance_with([2] * 9, np.arange(1.0, 10), 4, cost=0.1),
    "no noise": instance_with([7, 2, 30], [1.0, 2.0, 0.3], 50, cost=0.1, sigma=0),
    "nothing at all": instance_with([3, 2], [0.0, 0.0], 9, sigma=0),
    "a capacity above N": instance_with([500, 2], [1.0, 2.0], 20, cost=0.1),
    "no arm pays": instance_with([3, 2], [-1.0, 0.5], 9, cost=1),
    "the most plays": instance_with([3 * 10**6, 5], [1.0, 2.0], 10**7, cost=0.1),
    "told no noise": instance_with(
        [7, 2], [1.0, 2.0], 12, cost=0.1, assumed_sigma=0, reward="per-play"
    ),
    "huge rewards": instance_with([7, 10**6], [1e100, 1e99], 10**7, cost=1e98, sigma=1e100),
    "tiny rewards": instance_with([7, 2], [1e-300, 2e-300], 12, sigma=1e-300),
    "curves": Instance(
        curves={"bends": {1: 40, 4: 81, 16: 85}, "falls": {1: 60, 8: 230, 32: 40}},
        plays=30,
        sigma=5,
    ),
}


@pytest.mark.parametrize("horizon", [1, 2, 400])
@pytest.mark.parametrize("name", EDGE_CASES)
def test_it_plays_legally_and_stepping_gives_the_same_numbers(name, horizon):
    instance = EDGE_CASES[name]
    compiled = simulate("cap-ts", instance, horizon=horizon, seed=3)
    stepped = simulate("cap-ts", instance, horizon=horizon, seed=3, trace=True)
    assert stepped.actions.min() >= 0
    assert stepped.actions.sum(axis=1).max() <= instance.plays
    np.testing.assert_equal(stepped.rounds, compiled.rounds)
    np.testing.assert_equal(stepped.arms, compiled.arms)
    assert (compiled.arms["lower"] >= 1).all()
    assert (compiled.arms["lower"] <= compiled.arms["upper"]).all()
    assert (compiled.arms["upper"] <= instance.plays).all()


@pytest.mark.parametrize(
    "name",
    ["one arm", "one play", "N = K", "N < K", "no noise", "a capacity above N", "no arm pays"],
)
def test_it_solves_the_edge_cases(name):
    trial = simulate("cap-ts", EDGE_CASES[name], horizon=2000)
    assert trial.optimal_from is not None
    assert trial.wrong_capacities == 0


def test_its_memory_does_not_grow_with_plays_or_horizon():
    def pickled_size(plays, horizon):
        problem = Problem(arms=5, plays=plays, horizon=horizon, sigma=1)
        return len(pickle.dumps(make_policy("cap-ts", problem)))

    assert pickled_size(plays=10**7, horizon=10**12) <= pickled_size(plays=10, horizon=10) + 100


def test_a_pickled_copy_goes_on_identically():
    instance = paper_instance(0, arms=5, sigma=4)
    policy = make_policy("cap-ts", instance.problem(2000))
    play_live(policy, instance, 10, np.random.default_rng(0))
    copy = pickle.loads(pickle.dumps(policy))
    proposals = play_live(policy, instance, 200, np.random.default_rng(1))
    proposals_of_copy = play_live(copy, instance, 200, np.random.default_rng(1))
    assert (proposals == proposals_of_copy).all()
    np.testing.assert_equal(copy.capacity_bounds(), policy.capacity_bounds())


def test_it_learns_from_actions_that_it_did_not_propose():
    instance = instance_with([12, 3, 30], [2.0, 5.0, 1.0], 60, cost=0.1)
    policy = make_policy("cap-ts", instance.problem(2000))
    rng = np.random.default_rng(0)
    proposals = play_live(policy, instance, 500, rng, lambda _: rng.integers(0, 61, 3))
    assert proposals.min() >= 0
    assert proposals.sum(axis=1).max() <= 60
    assert not policy.settled
    np.testing.assert_equal(policy.capacity_bounds(), ([12, 3, 30], [12, 3, 30]))


def test_it_goes_on_learning_past_the_horizon():
    instance = instance_with([12, 3, 30], [2.0, 5.0, 1.0], 60, cost=0.5)
    policy = make_policy("cap-ts", instance.problem(3))
    assert play_live(policy, instance, 500, np.random.default_rng(0))[-1].tolist() == [12, 3, 30]


@pytest.mark.parametrize("plays", [10**5, 10**6, 10**7])
@pytest.mark.parametrize("utility", [[4, 2, 6], [1, 0.6, 2]])
def test_vastly_more_plays_than_capacity_rule_out_no_capacity(plays, utility):
    instance = Instance(capacity=[3, 5, 4], utility=utility, plays=plays, cost=0.1, sigma=0.5)
    trials = [simulate("cap-ts", instance, horizon=2000, seed=seed) for seed in range(30)]
    assert [trial.wrong_capacities for trial in trials] == [0] * 30
    # The first round's even split costs 0.1 a play. Giving up an arm would cost 5,000 or more.
    assert np.mean([trial.regret for trial in trials]) - 0.1 * plays < 1000
