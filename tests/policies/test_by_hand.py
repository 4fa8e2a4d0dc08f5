"""These compare the literature's policies with noiseless rounds that are worked out by hand.

IE and UE are the paper's individual and united explorations. In `mp-se-sa`, g is the greedy action
and Y are its unresolved arms.
"""

import numpy as np
import pytest

from capbench import Instance, NotApplicable, Problem, make_policy, simulate
from capbench_policies.estimators import phi


def noiseless_trial(policy, *, told_sigma=0.0, **instance_keys):
    instance = Instance(**instance_keys, sigma=0, assumed_sigma=told_sigma)
    return simulate(policy, instance, horizon=100, trace=True)


def first_actions(trial, rounds):
    return [tuple(action) for action in trial.actions[:rounds].tolist()]


def test_phi():
    assert phi.py_func(1, 0.02) == pytest.approx(4.45050, abs=1e-5)  # √(2 · 2 · ln(2·√2 / 0.02))
    assert phi.py_func(4, 0.02) == pytest.approx(1.83880, abs=1e-5)  # √(2.5 · ln(2·√5 / 0.02) / 4)


def test_pc_capul():
    instance = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "cost": 0.1}
    trial = noiseless_trial("pc-capul", told_sigma=0.5, **instance)
    actions = first_actions(trial, 12)
    assert actions[:6] == [(5, 1), (1, 5), (1, 1), (5, 1), (2, 4), (4, 1)]
    assert actions[6:] == [(3, 3), (3, 3), (3, 2), (3, 3), (3, 2), (3, 3)]
    assert trial.arms["convergence_time"].tolist() == [7, 15]
    assert trial.convergence_time == 15
    assert trial.regret == pytest.approx(28.6)


@pytest.mark.parametrize(
    ("priority", "fourth_action"), [("best-first", (1, 5, 1)), ("as-printed", (1, 1, 5))]
)
def test_pc_capul_priorities(priority, fourth_action):
    # After three rounds every arm has τ = 2 > ι = 1 and asks for 5 of the 7 plays.
    instance = {"capacity": [2, 2, 2], "utility": [2, 3, 1], "plays": 7}
    trial = noiseless_trial(f"pc-capul(priority={priority})", told_sigma=0.5, **instance)
    assert first_actions(trial, 4) == [(5, 1, 1), (1, 5, 1), (1, 1, 5), fourth_action]


def test_pc_capul_old_gives_the_last_united_exploration_all_that_is_left():
    # Round 3 refreshes with w_μ = 0.05·(φ(2) + φ(1)) = 0.3616. The first arm closes at
    # ⌈12/4.36⌉ = ⌊12/3.64⌋ = 3; the second keeps (1, 5), and in round 4 has only 3 plays left.
    # They count as a UE, so w_μ = 0.1·φ(2) = 0.278 and round 5 is an IE at ⌈0.6/0.578⌉ = 2.
    instance = {"capacity": [3, 2], "utility": [4, 0.3], "plays": 6}
    trial = noiseless_trial("pc-capul-old", told_sigma=0.05, **instance)
    actions = first_actions(trial, 5)
    assert actions == [(5, 1), (1, 5), (1, 1), (3, 3), (3, 2)]


def test_act_inf_cap():
    # Round 3, tight: w_μ = ½·φ(2) = 1.391 and w_v = ½·φ(1) = 2.225 give ⌈87.77/7.391⌉ = 12 and
    # ⌊92.23/4.609⌋ = 20. Round 4 has w_v = 1.391: ⌈11.99⌉ = 12 and ⌊19.83⌋ = 19. Round 5 has
    # ψ̂ = 14/3 and w_μ = ½·φ(3)/ψ̂ = 0.233: ⌈14.22⌉ = 15 and ⌊15.85⌋ = 15.
    instance = {"capacity": [15], "utility": [6], "plays": 30}
    trial = noiseless_trial("act-inf-cap", told_sigma=0.5, **instance)
    actions = first_actions(trial, 7)
    assert actions == [(1,), (30,), (1,), (20,), (12,), (15,), (15,)]
    assert trial.convergence_time == 5
    # Round 3, wang: w_μ = 3.616 gives ⌈90/9.616⌉ = 10, and ⌊90/2.384⌋ is over 30. Round 4 has
    # w_μ = 2.782: ⌈10.25⌉ = 11 and ⌊27.97⌋ = 27.
    trial = noiseless_trial("act-inf-cap(estimator=wang)", told_sigma=0.5, **instance)
    actions = first_actions(trial, 5)
    assert actions == [(1,), (30,), (1,), (30,), (11,)]


SCARCE = {"capacity": [2, 3, 1], "utility": [1, 3, 2], "plays": 8}


def test_orch():
    # With σ = 0 one IE and one UE close an arm. Even rounds give upper = 6 to the open arms, best
    # first, as far as the plays go; 2 plays are neither IE nor UE.
    trial = noiseless_trial("orch", **SCARCE)
    actions = first_actions(trial, 7)
    assert actions == [(1, 1, 1), (0, 6, 2), (1, 3, 1), (2, 0, 6), (1, 3, 1), (6, 2, 0), (2, 3, 1)]
    assert trial.arms["convergence_time"].tolist() == [6, 2, 4]


def test_orch_tries_an_arm_that_is_left_out_in_half_of_the_rounds():
    problem = Problem(arms=3, plays=1, horizon=10, sigma=1)
    openings = [make_policy("orch", problem, seed=seed).select() for seed in range(2000)]
    assert np.mean(openings, axis=0) == pytest.approx([0.5, 0.25, 0.25], abs=0.035)


@pytest.mark.parametrize("policy", ["mp-se-sa", "etc-ucb"])
def test_sweeps_with_scarce_capacity(policy):
    # One IE sweep; then a UE sweep of 6 plays an arm, best first, and the 2 spare by fill.
    trial = noiseless_trial(policy, **SCARCE)
    actions = first_actions(trial, 5)
    assert actions == [(1, 1, 1), (1, 6, 1), (0, 2, 6), (6, 2, 0), (2, 3, 1)]
    assert trial.convergence_time == 4


ABUNDANT = {"capacity": [1, 2, 1], "utility": [1, 3, 2], "plays": 2}


def test_mp_se_sa_eliminates():
    # Pass 1: g = (1, 1, 0), so Y = {0}. Its IE sweep takes two rounds; g is then (0, 1, 1), and
    # with σ = 0 the first arm goes, leaving no UE. Pass 2 has Y = {1}: an IE, then a UE that closes
    # it at 2. Pass 3 leaves the third arm out: an IE sweep, and it goes too.
    trial = noiseless_trial("mp-se-sa", **ABUNDANT)
    actions = first_actions(trial, 7)
    assert actions == [(1, 1, 0), (0, 1, 1), (0, 1, 1), (0, 2, 0), (0, 1, 1), (0, 2, 0), (0, 2, 0)]


def test_etc_ucb_learns_every_capacity_and_then_plays_the_best():
    trial = noiseless_trial("etc-ucb", **ABUNDANT)
    actions = first_actions(trial, 6)
    assert actions == [(1, 1, 0), (0, 1, 1), (0, 2, 0), (0, 0, 2), (2, 0, 0), (0, 2, 0)]


def test_etc_ucb_returns_to_an_arm_when_its_index_leads():
    # N = 1 closes both arms at once. With τ = (t − 2, 1) the second leads once
    # √(2·ln t)·(1 − 1/√(t − 2)) > 1: that is 0.95 at t = 6 and 1.09 at t = 7.
    trial = noiseless_trial("etc-ucb", told_sigma=0.5, capacity=[1, 1], utility=[2, 1], plays=1)
    actions = first_actions(trial, 7)
    assert actions == [(1, 0), (0, 1), (1, 0), (1, 0), (1, 0), (1, 0), (0, 1)]


def test_uniform_and_fixed():
    assert first_actions(noiseless_trial("uniform", **SCARCE), 2) == [(3, 3, 2)] * 2
    trial = noiseless_trial("fixed(allocation=[2, 0, 1])", **SCARCE)
    actions = first_actions(trial, 2)
    assert actions == [(2, 0, 1)] * 2
    assert trial.regret == 900
    for allocation in ("[1, 1]", "[5, 5, 5]"):
        with pytest.raises(NotApplicable, match="its allocation"):
            noiseless_trial(f"fixed(allocation={allocation})", **SCARCE)
