"""The paper's bounds, against calculations by hand."""

import dataclasses

import pytest

from capbench import Instance, NotApplicable, theory

# K = 2, M = 5, N = 6, σ² = ¼ and L = ln 100 = 4.605170186.
# Σ m²/μ² = 9/16 + 1 = 1.5625; Σ (μ − c)·m = 11.7 + 3.8 = 15.5; S = 4·12 + 4·4 = 64.
# The term for united explorations is 1152·¼·0.1·6·1.5625·L = 270·L.
SMALL = Instance(capacity=[3, 2], utility=[4, 2], plays=6, cost=0.1, sigma=0.5)
BOUNDS_ON_REGRET = [
    theory.theorem_3,
    theory.theorem_4,
    theory.theorem_5,
    theory.theorem_6,
    theory.theorem_7,
]


def test_theorem_1():
    # (2·¼/4)·ln 250
    assert theory.theorem_1(utility=2, sigma=0.5, delta=0.001) == pytest.approx(0.690182615)
    with pytest.raises(NotApplicable):
        theory.theorem_1(utility=2, sigma=0.5, delta=0.25)


@pytest.mark.parametrize(
    ("theorem", "expected"),
    [
        (theory.theorem_3, 0.028740581),  # ½·√200 / (64·e·√2) = 5 / (64·e)
        (theory.theorem_4, 0.071955784),  # L·0.05·(1/16 + 1/4)
        (theory.theorem_5, 65_549.5200),  # (576·1.5625·15.5 + 270)·L + 64
        (theory.theorem_6, 27_724.8438),  # ½·√(1,326,080·5·100·L) + 64 + 32
        (theory.theorem_7, 447_798.5931),  # (57,664·(11.7/16 + 3.8/4) + 270)·L + 2·15.5 + 64
    ],
)
def test_the_bounds_on_regret(theorem, expected):
    assert theorem(SMALL, 100) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("theorem", "change"),
    [
        (theory.theorem_4, {"sigma": 0.8}),
        (theory.theorem_4, {"noise": "uniform"}),
        (theory.theorem_5, {"noise": "student-t"}),
        (theory.theorem_7, {"assumed_sigma": 0.1}),
    ],
)
def test_a_theorem_keeps_to_its_conditions(theorem, change):
    with pytest.raises(NotApplicable):
        theorem(dataclasses.replace(SMALL, **change), 100)


@pytest.mark.parametrize("theorem", BOUNDS_ON_REGRET)
@pytest.mark.parametrize("change", [{"plays": 4}, {"cost": 2}, {"reward": "per-play"}])
def test_the_bounds_need_scarce_capacity_arms_that_pay_and_additive_noise(theorem, change):
    with pytest.raises(NotApplicable):
        theorem(dataclasses.replace(SMALL, **change), 100)


@pytest.mark.parametrize("theorem", BOUNDS_ON_REGRET)
@pytest.mark.parametrize(
    "change",
    [
        {"changes": [{"at": 5, "arm": 0, "utility": 3}]},
        {"demand": {"every": 1, "plays": [6]}},
        {"sigma": [0.1, 0.5]},
    ],
)
def test_the_bounds_decline_changes_demand_and_a_sigma_by_arm(theorem, change):
    with pytest.raises(NotApplicable, match="never change"):
        theorem(dataclasses.replace(SMALL, **change), 100)
