"""These test `curve-ts`: its parts against direct computations, and it as a user meets it."""

import csv
import itertools
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from capbench import Instance, Problem, make_policy, simulate
from capbench_policies import curve_beliefs, curve_climb
from capbench_policies.curve_ts import FIRST_REVIEW

LLM_PILOT = Path(__file__).parents[3] / "shared/data/llm-pilot/throughput_by_users.csv"
SERVERS = {
    "small": {1: 40, 4: 81, 16: 85},
    "big": {1: 50, 8: 220, 32: 340},
    "fragile": {1: 60, 8: 230, 16: 190, 32: 40},
}


def share_of_best(instance, horizon=2000, seed=0):
    regret = simulate("curve-ts", instance, horizon=horizon, seed=seed).regret
    return 1 - regret / (horizon * instance.best_value)


def instance_with(capacity, utility, plays, sigma=0.5, **keys):
    return Instance(capacity=capacity, utility=utility, plays=plays, sigma=sigma, **keys)


def test_the_posterior_equals_dense_gaussian_conditioning():
    """The reference builds the prior from its covariance, and inverts nothing that is banded."""
    beliefs = curve_beliefs.new_beliefs(Problem(arms=1, plays=90, horizon=9, sigma=3.0))
    plays = [1, 7, 35, 36, 61, 90]
    rewards = np.array([20.0, 80, 150, 140, 200, 120])
    assert not set(plays) <= set(beliefs.knots)
    for sample_plays, reward in zip(plays, rewards, strict=True):
        curve_beliefs.add_samples(beliefs, np.array([sample_plays]), np.array([reward]))
    curve_beliefs.refresh(beliefs, 2.0)

    knots = beliefs.knots
    scale = 200
    widths = np.append(1, np.diff(np.log(knots[1:])))
    middles = np.cumsum(widths) - widths / 2
    slope_covariance = (2 * 0.5 * scale) ** 2 * np.exp(-abs(middles[:, None] - middles) / 0.7)
    slopes_to_heights = np.tril(np.ones_like(slope_covariance)) * widths
    prior_mean = slopes_to_heights.sum(axis=1) * 0.3 * scale
    prior_covariance = slopes_to_heights @ slope_covariance @ slopes_to_heights.T

    design = np.array([np.interp(plays, knots, unit) for unit in np.eye(len(knots))[1:]]).T
    reward_covariance = design @ prior_covariance @ design.T + 9 * np.eye(6)
    gain = prior_covariance @ design.T @ np.linalg.inv(reward_covariance)
    mean = prior_mean + gain @ (rewards - design @ prior_mean)
    covariance = prior_covariance - gain @ design @ prior_covariance

    def heights_for(normals):
        """Return the curve that is drawn if the generator gives these standard normals."""
        rng = SimpleNamespace(standard_normal=iter(normals).__next__)
        heights = np.zeros((1, len(knots)))
        curve_beliefs.draw.py_func(beliefs, rng, 1.0, heights)
        return heights[0, 1:]

    centre = heights_for(np.zeros(len(mean)))
    covariance_root = np.array([heights_for(unit) - centre for unit in np.eye(len(mean))])
    np.testing.assert_allclose(centre, mean, rtol=1e-7)
    np.testing.assert_allclose(
        covariance_root.T @ covariance_root, covariance, rtol=1e-6, atol=1e-6
    )


def climbed_action(knots, heights, cost):
    problem = Problem(arms=len(heights), plays=knots[-1], horizon=1, cost=cost, sigma=0)
    climb = curve_climb.new_climb(problem, np.array(knots, np.int64))
    climb.heights[:] = heights
    action = np.zeros(len(heights), np.int64)
    curve_climb.choose_action(climb, action)
    return action.tolist()


@pytest.mark.parametrize("arms", [1, 2, 3])
def test_climbing_concave_curves_equals_brute_force(arms):
    rng = np.random.default_rng(arms)
    knots = [0, 1, 2, 5, 9, 13]
    plays = np.arange(14)
    actions = [action for action in itertools.product(plays, repeat=arms) if sum(action) <= 13]
    for _ in range(30):
        falling_slopes = -np.sort(-rng.normal(1, 2, (arms, 5)))
        heights = np.zeros((arms, len(knots)))
        heights[:, 1:] = np.cumsum(falling_slopes * np.diff(knots), axis=1)
        values = np.array([np.interp(plays, knots, curve) - 0.4 * plays for curve in heights])
        action_values = values[np.arange(arms), actions].sum(axis=1)
        assert climbed_action(knots, heights, 0.4) == list(actions[np.argmax(action_values)])


def test_climbing_gives_up_a_small_gain_for_a_step_that_needs_all_plays():
    assert climbed_action([0, 1, 2, 3, 4], [[0, 5, 5, 5, 5], [0, 0, 0, 0, 16]], 0) == [0, 4]


@pytest.mark.parametrize(
    ("instance", "least_share"),
    [
        (Instance(curves=SERVERS, plays=45, sigma=10), 0.99),
        (Instance(curves=SERVERS, plays=300, sigma=10), 0.99),
        (Instance(curves=SERVERS, plays=45, sigma=10, assumed_sigma=1), 0.99),
        (Instance(curves=SERVERS, plays=45, sigma=10, noise="student-t"), 0.99),
        (Instance(curves=SERVERS, plays=45, sigma=0), 0.995),
        (Instance(curves={"a": {10: 50}, "b": {20: 10, 50: 200}}, plays=60, sigma=5), 0.98),
        (instance_with([12, 15, 18], [2, 6, 10], 50, cost=0.1), 0.99),
        (instance_with([12, 15, 18], [2, 6, 10], 50, cost=0.1, reward="per-play"), 0.98),
        (instance_with([2, 4, 3, 3], [9, 7, 5, 3], 7), 0.99),
        (instance_with([1, 1, 1, 1, 1], [1, 2, 5, 3, 4], 2), 0.99),
    ],
)
def test_it_comes_close_to_the_best_value(instance, least_share):
    assert share_of_best(instance) >= least_share


@pytest.mark.skipif(not LLM_PILOT.exists(), reason="LLM-Pilot's table is not part of the project")
def test_it_gets_99_percent_on_each_model_of_llm_pilot():
    models = {}
    for row in csv.DictReader(LLM_PILOT.read_text().splitlines()):
        curves = models.setdefault(row["model"], {})
        curve = curves.setdefault(row["gpu"], {})
        curve[int(row["num_users"])] = float(row["throughput_tok_s"])
    shares = [
        share_of_best(Instance(curves=curves, plays=20 * len(curves), sigma=10), seed=77)
        for curves in models.values()
        if len(curves) >= 3
    ]
    assert len(shares) == 7
    assert min(shares) >= 0.99


@pytest.mark.parametrize("horizon", [1, 150])
@pytest.mark.parametrize(
    "instance",
    [
        Instance(curves=SERVERS, plays=45, sigma=10),
        instance_with([3], [2], 1),
        instance_with([3], [2], 9, sigma=0),
        instance_with([1, 1, 1], [1, 2, 3], 3),
        instance_with([2] * 7, range(7), 3),
        instance_with([5, 10**6], [3, 1], 10**7, cost=0.1),
        instance_with([3, 2], [1, 0.5], 6, cost=1),
        instance_with([3, 2], [-4, 0], 6),
        instance_with([3, 2], [0, 0], 6, sigma=0),
        instance_with([3, 2], [1e100, 1e-100], 6, sigma=1e100),
        instance_with([3, 2], [1e-300, 2e-300], 6, sigma=0),
        instance_with([3, 2], [0.9, 0.2], 4, sigma=None, reward="per-play", noise="bernoulli"),
    ],
)
def test_it_plays_legally_and_stepping_equals_the_compiled_loop(instance, horizon):
    stepped = simulate("curve-ts", instance, horizon=horizon, seed=3, trace=True)
    assert stepped.actions.min() >= 0
    assert stepped.actions.sum(axis=1).max() <= instance.plays
    assert stepped.regret == simulate("curve-ts", instance, horizon=horizon, seed=3).regret


def test_it_opens_with_an_even_split_or_with_each_arm_in_turn():
    def opening(instance, rounds):
        return simulate("curve-ts", instance, horizon=rounds, seed=0, trace=True).actions.tolist()

    assert opening(instance_with([1] * 3, [1] * 3, 8), 1) == [[3, 3, 2]]
    assert opening(instance_with([1] * 5, [1] * 5, 3), 2) == [[1, 1, 1, 0, 0], [1, 0, 0, 1, 1]]


def test_it_gives_up_arms_that_do_not_pay():
    instance = instance_with([3, 4, 2], [5, 1, -2], 12, cost=2)
    actions = simulate("curve-ts", instance, horizon=1000, seed=0, trace=True).actions
    assert np.median(actions[500:], axis=0).tolist() == [3, 0, 0]


def test_the_unit_of_reward_does_not_matter():
    def actions(unit):
        instance = instance_with([4, 9], [3 * unit, 2 * unit], 20, sigma=unit, cost=unit / 4)
        return simulate("curve-ts", instance, horizon=200, seed=1, trace=True).actions

    np.testing.assert_array_equal(actions(1), actions(2.0**-40))


@pytest.mark.parametrize("sigma", [0, 0.5])
def test_it_settles_on_sharp_corners_so_a_long_horizon_is_cheap(sigma):
    instance = instance_with([12, 19, 16, 14], [2, 10, 6, 8], 70, sigma=sigma, cost=0.1)
    trial = simulate("curve-ts", instance, horizon=10**10, seed=0)
    assert trial.optimal_from is not None
    assert trial.optimal_from <= 64 * FIRST_REVIEW


def test_it_learns_from_the_actions_that_a_live_caller_applied_and_outlasts_its_horizon():
    policy = make_policy("curve-ts", Problem(arms=2, plays=12, horizon=5, sigma=0.1), seed=0)
    rng = np.random.default_rng(0)
    for _ in range(400):
        assert policy.select().sum() <= 12
        applied = rng.integers(0, 13, 2)
        policy.update(applied, np.minimum(applied, [9, 12]) * [5, 2] + rng.normal(0, 0.1, 2))
    assert policy.select().tolist() == [9, 3]
    assert not policy.settled


def test_a_pickled_policy_goes_on_as_the_original_does():
    def play_live(policy, rounds):
        actions = []
        for _ in range(rounds):
            action = policy.select()
            actions.append(action)
            policy.update(action, 10 * np.sqrt(action))
        return np.array(actions)

    policy = make_policy("curve-ts", Problem(arms=3, plays=50, horizon=99, sigma=2), seed=0)
    play_live(policy, 20)
    copy = pickle.loads(pickle.dumps(policy))
    np.testing.assert_array_equal(play_live(copy, 50), play_live(policy, 50))
