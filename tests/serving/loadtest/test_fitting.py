import math
from pathlib import Path

import pytest

from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.fitting import doubts, fit_arm, noise_of
from capbench_serving.loadtest.measurements import read_load_test

LLM_PILOT = Path(__file__).parents[4] / "shared/data/llm-pilot/throughput_by_users.csv"


def arm(curve):
    return fit_arm("a", {plays: [mean] for plays, mean in curve.items()})


def test_an_arm_of_the_papers_shape_is_recovered_between_its_points():
    fit = arm({1: 5, 2: 10, 4: 20, 8: 30, 16: 30})
    assert (fit.capacity, fit.utility, fit.r_squared) == (6, 5, 1)
    assert doubts(fit) == []


def test_the_means_are_fitted():
    # x = 1, 2, 2 and y = 2, 5, 4: μ = 20/9, the residual is 45 − 400/9 and the spread 14/3.
    fit = fit_arm("a", {1: [1, 2, 3], 2: [5], 3: [4]})
    assert (fit.curve, fit.capacity) == ({1: 2, 2: 5, 3: 4}, 2)
    assert (fit.utility, fit.r_squared) == pytest.approx((20 / 9, 37 / 42))


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        ({1: 10, 2: 20, 4: 40, 8: 10}, "poor fit"),
        ({1: 10, 2: 20, 4: 40, 8: 10}, "falls by 75%"),
        ({1: 10, 2: 20, 4: 40}, "never flattens up to 4 plays"),
        ({1: 10, 4: 20, 16: 40, 64: 80}, "never flattens up to 64 plays"),
        ({8: 50, 16: 50, 32: 50}, "already flat at 8 plays"),
        ({4: 10}, "only one load"),
        ({1: 0, 2: 0, 4: 0}, "never gives a reward"),
        ({1: 5, 2: -1, 4: 9}, "negative reward"),
    ],
)
def test_a_fit_that_cannot_be_trusted_gets_a_warning(curve, cause):
    assert cause in doubts(arm(curve))[0]


def test_sigma_is_pooled_over_repeats():
    # The squared deviations are 2 and 8, with 1 and 2 degrees of freedom.
    noise = noise_of([fit_arm("a", {1: [9, 11], 2: [20]}), fit_arm("b", {1: [28, 30, 32]})])
    assert noise.sigma == pytest.approx(math.sqrt(10 / 3), rel=1e-5)
    assert noise.origin.startswith("measured")
    assert noise.warnings == []


@pytest.mark.parametrize("copies", [1, 3])
def test_sigma_is_assumed_without_true_repeats(copies):
    noise = noise_of([fit_arm("a", {1: [10.1] * copies, 2: [29.9] * copies})])
    assert noise.sigma == 1
    assert noise.origin.startswith("assumed: 5% of the mean reward")


def test_repeats_that_differ_widely_get_a_warning():
    assert "differ widely" in noise_of([fit_arm("a", {1: [10, 90]})]).warnings[0]


@pytest.mark.skipif(not LLM_PILOT.exists(), reason="LLM-Pilot's table is not part of the project")
def test_the_fits_of_llm_pilot_equal_those_of_another_implementation():
    columns = {"plays_column": "num_users", "reward_column": "throughput_tok_s"}
    test = read_load_test([LLM_PILOT], Choices(arm_columns=["model", "gpu"], **columns))
    assert len(test.arms) == 66
    for name, expected in {
        "google/flan-t5-xl / 1 x T4": (3, 28.81, 0.927),
        "google/flan-t5-xl / 1 x H100": (13, 35.96, 0.976),
        "google/flan-t5-xl / 4 x H100": (42, 20.77, 0.978),
        "llama-13b / 1 x A100": (3, 34.11, 0.225),
    }.items():
        fit = fit_arm(name, test.arms[name])
        assert (fit.capacity, round(fit.utility, 2), round(fit.r_squared, 3)) == expected
