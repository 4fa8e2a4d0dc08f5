"""Each policy from the literature against rounds worked out by hand, with noiseless rewards."""

import numpy as np
import pytest

from capbench import Instance, NotApplicable, Problem, make_policy, simulate
from capbench_policies.estimators import phi


def played(policy, rounds, horizon=100, told=0.0, **instance):
    trial = simulate(
        policy, Instance(**instance, sigma=0, assumed_sigma=told), horizon=horizon, trace=True
    )
    return [tuple(action) for action in trial.actions[:rounds].tolist()], trial


def test_phi():
    # √(2 · 2 · ln(2·√2 / 0.02)) and √(1.25 · 2 · ln(2·√5 / 0.02) / 4)
    assert [phi.py_func(1, 0.02), phi.py_func(4, 0.02)] == pytest.approx(
        [4.45050, 1.83880], abs=1e-5
    )


def test_pc_capul():
    actions, trial = played(
        "pc-capul", 12, told=0.5, capacity=[3, 2], utility=[4, 2], plays=6, cost=0.1
    )
    assert actions == [
        *[(5, 1), (1, 5), (1, 1), (5, 1), (2, 4), (4, 1)],
        *[(3, 3), (3, 3), (3, 2), (3, 3), (3, 2), (3, 3)],
    ]
    assert trial.arms["convergence_time"].tolist() == [7, 15]
    assert (trial.convergence_time, trial.regret) == (15, pytest.approx(28.6))


@pytest.mark.parametrize(
    ("priority", "fourth"), [("best-first", (1, 5, 1)), ("as-printed", (1, 1, 5))]
)
def test_pc_capul_priorities(priority, fourth):
    # After three rounds every arm has τ = 2 > ι = 1 and asks for 5 of the 7 plays.
    instance = {"capacity": [2, 2, 2], "utility": [2, 3, 1], "plays": 7}
    actions, _ = played(f"pc-capul(priority={priority})", 4, told=0.5, **instance)
    assert actions == [(5, 1, 1), (1, 5, 1), (1, 1, 5), fourth]


def test_pc_capul_old_gives_the_last_united_exploration_all_that_is_left():
    # Round 3 refreshes with w_μ = 0.05·(φ(2) + φ(1)) = 0.3616. The first arm closes at
    # ⌈12/4.36⌉ = ⌊12/3.64⌋ = 3; the second keeps (1, 5), and in round 4 has only 3 plays left.
    # They count as a UE, so w_μ = 0.1·φ(2) = 0.278 and round 5 is an IE at ⌈0.6/0.578⌉ = 2.
    instance = {"capacity": [3, 2], "utility": [4, 0.3], "plays": 6}
    actions, _ = played("pc-capul-old", 5, told=0.05, **instance)
    assert actions == [(5, 1), (1, 5), (1, 1), (3, 3), (3, 2)]


def test_act_inf_cap():
    # Round 3, tight: w_μ = ½·φ(2) = 1.391 and w_v = ½·φ(1) = 2.225 give ⌈87.77/7.391⌉ = 12 and
    # ⌊92.23/4.609⌋ = 20. Round 4 has w_v = 1.391: ⌈11.99⌉ = 12 and ⌊19.83⌋ = 19. Round 5 has
    # ψ̂ = 14/3 and w_μ = ½·φ(3)/ψ̂ = 0.233: ⌈14.22⌉ = 15 and ⌊15.85⌋ = 15.
    instance = {"capacity": [15], "utility": [6], "plays": 30}
    actions, trial = played("act-inf-cap", 7, told=0.5, **instance)
    assert actions == [(1,), (30,), (1,), (20,), (12,), (15,), (15,)]
    assert trial.convergence_time == 5
    # Round 3, wang: w_μ = 3.616 gives ⌈90/9.616⌉ = 10, and ⌊90/2.384⌋ is over 30. Round 4 has
    # w_μ = 2.782: ⌈10.25⌉ = 11 and ⌊27.97⌋ = 27.
    actions, _ = played("act-inf-cap(estimator=wang)", 5, told=0.5, **instance)
    assert actions == [(1,), (30,), (1,), (30,), (11,)]


THREE = {"capacity": [2, 3, 1], "utility": [1, 3, 2], "plays": 8}


def test_orch():
    # With σ = 0 one IE and one UE close an arm. Even rounds give upper = 6 to the open arms, best
    # first, as far as the plays go; 2 plays are neither IE nor UE.
    actions, trial = played("orch", 7, **THREE)
    assert actions == [(1, 1, 1), (0, 6, 2), (1, 3, 1), (2, 0, 6), (1, 3, 1), (6, 2, 0), (2, 3, 1)]
    assert trial.arms["convergence_time"].tolist() == [6, 2, 4]


def test_orch_tries_an_arm_that_is_left_out_in_half_of_the_rounds():
    problem = Problem(arms=3, plays=1, horizon=10, sigma=1)
    firsts = [make_policy("orch", problem, seed=seed).select() for seed in range(2000)]
    assert np.mean(firsts, axis=0) == pytest.approx([0.5, 0.25, 0.25], abs=0.035)


@pytest.mark.parametrize("policy", ["mp-se-sa", "etc-ucb"])
def test_sweeps_with_scarce_capacity(policy):
    # One IE sweep; then a UE sweep of 6 plays an arm, best first, and the 2 spare by fill.
    actions, trial = played(policy, 5, **THREE)
    assert actions == [(1, 1, 1), (1, 6, 1), (0, 2, 6), (6, 2, 0), (2, 3, 1)]
    assert trial.convergence_time == 4


ABUNDANT = {"capacity": [1, 2, 1], "utility": [1, 3, 2], "plays": 2}


def test_mp_se_sa_eliminates():
    # Pass 1: g = (1, 1, 0), so Y = {0}. Its IE sweep takes two rounds; g is then (0, 1, 1), and
    # with σ = 0 the first arm goes, leaving no UE. Pass 2 has Y = {1}: an IE, then a UE that closes
    # it at 2. Pass 3 leaves the third arm out: an IE sweep, and it goes too.
    actions, _ = played("mp-se-sa", 7, **ABUNDANT)
    assert actions == [(1, 1, 0), (0, 1, 1), (0, 1, 1), (0, 2, 0), (0, 1, 1), (0, 2, 0), (0, 2, 0)]


def test_etc_ucb_learns_every_capacity_and_then_plays_the_best():
    actions, _ = played("etc-ucb", 6, **ABUNDANT)
    assert actions == [(1, 1, 0), (0, 1, 1), (0, 2, 0), (0, 0, 2), (2, 0, 0), (0, 2, 0)]


def test_etc_ucb_returns_to_an_arm_when_its_index_leads():
    # N = 1 closes both arms at once. With τ = (t − 2, 1) the second leads once
    # √(2·ln t)·(1 − 1/√(t − 2)) > 1: that is 0.95 at t = 6 and 1.09 at t = 7.
    actions, _ = played("etc-ucb", 7, told=0.5, capacity=[1, 1], utility=[2, 1], plays=1)
    assert actions == [(1, 0), (0, 1), (1, 0), (1, 0), (1, 0), (1, 0), (0, 1)]


def test_uniform_and_fixed():
    assert played("uniform", 2, **THREE)[0] == [(3, 3, 2)] * 2
    actions, trial = played("fixed(allocation=[2, 0, 1])", 2, **THREE)
    assert (actions, trial.regret) == ([(2, 0, 1)] * 2, 900)
    for allocation in ("[1, 1]", "[5, 5, 5]"):
        with pytest.raises(NotApplicable, match="its allocation"):
            played(f"fixed(allocation={allocation})", 1, **THREE)
