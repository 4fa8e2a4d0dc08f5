"""What the ledger counts of a trial: regret, convergence and the table of rounds."""

import numpy as np
import pytest

from capbench import Instance, simulate
from small_worlds import SMALL, peak_memory, scripted

BEST_ACTION = [3, 2]
BOTH_MET = ([3, 2], [3, 2])
ONE_MET = ([3, 1], [3, 2])


def test_convergence_is_the_first_round_from_which_the_bounds_stay_met():
    trial = scripted([BEST_ACTION], bounds=[BOTH_MET, ONE_MET, ONE_MET, BOTH_MET])
    assert trial.converged
    assert trial.convergence_time == 4
    assert trial.wrong_capacities == 0
    assert trial.arms["convergence_time"].tolist() == [1, 4]
    assert trial.rounds["lower"][:4].tolist() == [5, 4, 4, 5]


def test_a_round_without_bounds_puts_convergence_off():
    assert scripted([BEST_ACTION], bounds=[BOTH_MET, None, BOTH_MET]).convergence_time == 3


def test_bounds_that_meet_at_a_wrong_capacity_have_not_converged():
    trial = scripted([BEST_ACTION], bounds=[BOTH_MET, ([4, 2], [4, 2])])
    assert trial.converged is False
    assert trial.convergence_time is None
    assert trial.wrong_capacities == 1


def test_a_policy_without_bounds_has_a_regret_but_no_convergence():
    trial = scripted([BEST_ACTION])
    assert trial.converged is None
    assert trial.convergence_time is None
    assert trial.wrong_capacities is None
    assert trial.regret == 0
    assert trial.optimal_from == 1


def test_a_capacity_above_the_plays_counts_as_the_plays():
    instance = Instance(capacity=[9], utility=[1], plays=4, sigma=0)
    assert scripted([[4]], bounds=[([4], [4])], instance=instance).converged


def test_another_action_of_the_best_value_has_no_regret():
    instance = Instance(capacity=[3, 3, 3], utility=[0.1] * 3, plays=6, cost=0.03, sigma=0)
    trial = scripted([[1, 2, 3]], instance=instance)
    assert trial.regret == 0
    assert trial.optimal_from == 1


@pytest.mark.parametrize("horizon", [1, 256, 257, 2000, 10**9, 10**12])
def test_the_rounds_table_is_short_dense_at_first_and_ends_at_the_horizon(horizon):
    rounds = simulate("uniform", SMALL, horizon=horizon).rounds["round"]
    assert len(rounds) <= 256
    assert rounds[-1] == horizon
    assert rounds[:40].tolist() == list(range(1, 41))[:horizon]
    spacing = np.diff(rounds, prepend=0)
    assert spacing.min() > 0
    assert spacing.max() <= horizon / 128 + 1


def test_memory_does_not_grow_with_the_horizon():
    abundant = Instance(capacity=[3, 2], utility=[4.0, 2.0], plays=4, sigma=0.5)
    simulate("orch", abundant, horizon=10)  # The first trial loads the compiled code.
    long_peak = peak_memory(lambda: simulate("orch", abundant, horizon=2_000_000))
    short_peak = peak_memory(lambda: simulate("orch", abundant, horizon=100_000))
    assert long_peak < 1.2 * short_peak
