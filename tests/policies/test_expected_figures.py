"""Figures on which two independent implementations agree: mean ± standard error."""

import numpy as np
import pytest

from bandits import installed
from capbench import Instance, simulate
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.scenario.loading import Overrides, load_all
from capbench.simulation.simulator import run_trial

POLICIES = ("pc-capul", "pc-capul-old", "mp-se-sa", "orch", "uniform")
# A change to the defaults, pc-capul's median convergence time, and each policy's regret.
TABLE = [
    ({}, 74, [33_900, 90_900, 364_000, 1_929_000, 167_500], [130, 1000, 6700, 31_000, 1700]),
    ({"arms": 10}, 41, [8485, 23_570, 169_000, 846_000, 78_400], [43, 180, 4500, 16_000, 1200]),
    (
        {"arms": 40},
        125,
        [134_550, 328_000, 873_000, 4_117_000, 346_400],
        [360, 2000, 11_000, 43_000, 2600],
    ),
    (
        {"capacity": {"integers": [10, 15]}},
        74,
        [27_840, 70_900, 236_000, 1_387_000, 58_150],
        [100, 800, 4800, 27_000, 790],
    ),
    (
        {"plays.ratio": 1},
        57,
        [34_040, 108_800, 412_000, 1_927_000, 318_200],
        [130, 1000, 8300, 31_000, 2200],
    ),
    (
        {"plays.ratio": 1.4},
        73,
        [34_090, 75_900, 361_000, 1_938_000, 25_050],
        [130, 860, 6200, 31_000, 160],
    ),
]


def trials(policy, seeds, change=None):
    overrides = {f"instance.{key}": value for key, value in (change or {}).items()}
    family = load_all(["quickstart"], Overrides(values=overrides))[0].settings[0].family
    return [
        simulate(policy, family.instance(seed), horizon=2000, seed=seed) for seed in range(seeds)
    ]


def assert_agrees(found, mean, error):
    regrets = np.array([trial.regret for trial in found])
    joint = np.hypot(error, regrets.std(ddof=1) / len(regrets) ** 0.5)
    assert abs(regrets.mean() - mean) <= 4 * joint


@pytest.mark.parametrize(("change", "convergence", "means", "errors"), TABLE)
@pytest.mark.slow
def test_the_table(change, convergence, means, errors):
    for policy, mean, error in zip(POLICIES, means, errors, strict=True):
        assert_agrees(trials(policy, 200, change), mean, error)
    times = [trial.convergence_time for trial in trials("pc-capul", 1000, change)]
    assert np.median(times) == pytest.approx(convergence, rel=0.08)


def test_the_printed_priority_matters_only_with_the_old_estimator():
    assert_agrees(trials("pc-capul-old(priority=as-printed)", 200), 225_700, 5800)
    printed, prose = (
        np.mean([trial.regret for trial in trials(f"pc-capul(priority={priority})", 200)])
        for priority in ("as-printed", "best-first")
    )
    assert printed == pytest.approx(prose, rel=0.02)


def test_the_estimator_is_most_of_the_gain_and_the_first_rounds_most_of_the_regret():
    paper, orch = trials("pc-capul", 200), trials("orch(estimator=tight)", 200)
    regret = np.mean([trial.regret for trial in paper])
    assert np.mean([trial.regret for trial in orch]) == pytest.approx(regret, rel=0.25)
    first_rounds = np.mean([trial.rounds["regret"][19] for trial in paper])
    assert first_rounds / regret == pytest.approx(0.95, abs=0.01)


def test_wrong_capacities_are_no_more_common_than_the_theory_allows():
    wrong = [trial.wrong_capacities > 0 for trial in trials("pc-capul", 2000)]
    assert np.mean(wrong) <= 20 * 2 / 2000


def median_rounds(capacity, utility, estimator="tight"):
    instance = Instance(capacity=[capacity], utility=[utility], plays=2 * capacity, sigma=0.5)
    make = maker(POLICY, installed("act-inf-cap"), {"delta": 0.001, "estimator": estimator})
    found = [run_trial(make, instance, 2000, seed) for seed in range(2000)]
    assert np.mean([trial.wrong_capacities for trial in found]) <= 0.001
    return np.median([trial.convergence_time or np.inf for trial in found])


@pytest.mark.parametrize(
    ("utility", "rounds"), [(1, [56, 52, 52]), (2, [18, 17, 17]), (6, [7] * 3)]
)
def test_act_inf_caps_rounds_do_not_grow_with_the_capacity(utility, rounds):
    found = [median_rounds(capacity, utility) for capacity in (15, 150, 1500)]
    assert found == pytest.approx(rounds, rel=0.06)
    assert max(found[1:]) <= found[0]


def test_the_old_estimator_needs_far_more_rounds():
    assert median_rounds(15, 6, "wang") == pytest.approx(289, rel=0.03)


@pytest.mark.parametrize(
    ("policy", "about"), [("orch", 1900), ("mp-se-sa", 7000), ("etc-ucb", 69_000)]
)
def test_abundant_capacity(policy, about):
    """The reference has three seeds, so it is held against the spread of a mean of three."""
    utility = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]
    instance = Instance(capacity=[2, 4, 3, 3, 2, 1, 3, 4, 2], utility=utility, plays=7, sigma=0.5)
    found = [simulate(policy, instance, horizon=20_000, seed=seed) for seed in range(30)]
    assert_agrees(found, about, np.std([trial.regret for trial in found]) / 3**0.5)
