"""These compare the policies with figures on which two independent implementations agree."""

from typing import NamedTuple

import numpy as np
import pytest

from bandits import installed
from capbench import Instance, simulate
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.scenario.loading import Overrides, load_all
from capbench.simulation.simulator import run_trial


class Regret(NamedTuple):
    mean: float
    standard_error: float


class Row(NamedTuple):
    instance_keys: dict  # These differ from the paper's defaults.
    convergence_time: int  # This is the median of `pc-capul`.
    regrets: dict  # They are by policy.


TABLE = [
    Row(
        instance_keys={},
        convergence_time=74,
        regrets={
            "pc-capul": Regret(33_900, 130),
            "pc-capul-old": Regret(90_900, 1000),
            "mp-se-sa": Regret(364_000, 6700),
            "orch": Regret(1_929_000, 31_000),
            "uniform": Regret(167_500, 1700),
        },
    ),
    Row(
        instance_keys={"arms": 10},
        convergence_time=41,
        regrets={
            "pc-capul": Regret(8485, 43),
            "pc-capul-old": Regret(23_570, 180),
            "mp-se-sa": Regret(169_000, 4500),
            "orch": Regret(846_000, 16_000),
            "uniform": Regret(78_400, 1200),
        },
    ),
    Row(
        instance_keys={"arms": 40},
        convergence_time=125,
        regrets={
            "pc-capul": Regret(134_550, 360),
            "pc-capul-old": Regret(328_000, 2000),
            "mp-se-sa": Regret(873_000, 11_000),
            "orch": Regret(4_117_000, 43_000),
            "uniform": Regret(346_400, 2600),
        },
    ),
    Row(
        instance_keys={"capacity": {"integers": [10, 15]}},
        convergence_time=74,
        regrets={
            "pc-capul": Regret(27_840, 100),
            "pc-capul-old": Regret(70_900, 800),
            "mp-se-sa": Regret(236_000, 4800),
            "orch": Regret(1_387_000, 27_000),
            "uniform": Regret(58_150, 790),
        },
    ),
    Row(
        instance_keys={"plays.ratio": 1},
        convergence_time=57,
        regrets={
            "pc-capul": Regret(34_040, 130),
            "pc-capul-old": Regret(108_800, 1000),
            "mp-se-sa": Regret(412_000, 8300),
            "orch": Regret(1_927_000, 31_000),
            "uniform": Regret(318_200, 2200),
        },
    ),
    Row(
        instance_keys={"plays.ratio": 1.4},
        convergence_time=73,
        regrets={
            "pc-capul": Regret(34_090, 130),
            "pc-capul-old": Regret(75_900, 860),
            "mp-se-sa": Regret(361_000, 6200),
            "orch": Regret(1_938_000, 31_000),
            "uniform": Regret(25_050, 160),
        },
    ),
]


def play_trials(policy, seeds, instance_keys=None):
    overrides = {f"instance.{key}": value for key, value in (instance_keys or {}).items()}
    (scenario,) = load_all(["quickstart"], Overrides(values=overrides))
    family = scenario.settings[0].family
    return [
        simulate(policy, family.instance(seed), horizon=2000, seed=seed) for seed in range(seeds)
    ]


def mean_regret(trials):
    return np.mean([trial.regret for trial in trials])


def assert_agrees(trials, expected):
    regrets = np.array([trial.regret for trial in trials])
    standard_error = regrets.std(ddof=1) / len(regrets) ** 0.5
    joint_error = np.hypot(expected.standard_error, standard_error)
    assert abs(regrets.mean() - expected.mean) <= 4 * joint_error


@pytest.mark.parametrize("row", TABLE)
@pytest.mark.slow
def test_the_table(row):
    for policy, regret in row.regrets.items():
        assert_agrees(play_trials(policy, 200, row.instance_keys), regret)
    times = [trial.convergence_time for trial in play_trials("pc-capul", 1000, row.instance_keys)]
    assert np.median(times) == pytest.approx(row.convergence_time, rel=0.08)


def test_the_printed_priority_matters_only_with_the_old_estimator():
    assert_agrees(play_trials("pc-capul-old(priority=as-printed)", 200), Regret(225_700, 5800))
    as_printed = mean_regret(play_trials("pc-capul(priority=as-printed)", 200))
    best_first = mean_regret(play_trials("pc-capul(priority=best-first)", 200))
    assert as_printed == pytest.approx(best_first, rel=0.02)


def test_the_estimator_is_most_of_the_gain_and_the_first_rounds_most_of_the_regret():
    trials = play_trials("pc-capul", 200)
    regret = mean_regret(trials)
    assert mean_regret(play_trials("orch(estimator=tight)", 200)) == pytest.approx(regret, rel=0.25)
    early_regret = np.mean([trial.rounds["regret"][19] for trial in trials])
    assert early_regret / regret == pytest.approx(0.95, abs=0.01)


def test_wrong_capacities_are_no_more_common_than_the_theory_allows():
    wrong = [trial.wrong_capacities > 0 for trial in play_trials("pc-capul", 2000)]
    assert np.mean(wrong) <= 20 * 2 / 2000


def median_rounds(capacity, utility, estimator="tight"):
    instance = Instance(capacity=[capacity], utility=[utility], plays=2 * capacity, sigma=0.5)
    make = maker(POLICY, installed("act-inf-cap"), {"delta": 0.001, "estimator": estimator})
    trials = [run_trial(make, instance, 2000, seed) for seed in range(2000)]
    assert np.mean([trial.wrong_capacities for trial in trials]) <= 0.001
    return np.median([trial.convergence_time or np.inf for trial in trials])


@pytest.mark.parametrize(
    ("utility", "rounds"), [(1, [56, 52, 52]), (2, [18, 17, 17]), (6, [7] * 3)]
)
def test_act_inf_caps_rounds_do_not_grow_with_the_capacity(utility, rounds):
    medians = [median_rounds(capacity, utility) for capacity in (15, 150, 1500)]
    assert medians == pytest.approx(rounds, rel=0.06)
    assert max(medians[1:]) <= medians[0]


def test_the_old_estimator_needs_far_more_rounds():
    assert median_rounds(15, 6, "wang") == pytest.approx(289, rel=0.03)


@pytest.mark.parametrize(
    ("policy", "regret"), [("orch", 1900), ("mp-se-sa", 7000), ("etc-ucb", 69_000)]
)
def test_abundant_capacity(policy, regret):
    """The reference has three seeds, so it is held against the spread of a mean of three."""
    utility = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]
    instance = Instance(capacity=[2, 4, 3, 3, 2, 1, 3, 4, 2], utility=utility, plays=7, sigma=0.5)
    trials = [simulate(policy, instance, horizon=20_000, seed=seed) for seed in range(30)]
    error_of_three = np.std([trial.regret for trial in trials]) / 3**0.5
    assert_agrees(trials, Regret(regret, error_of_three))
