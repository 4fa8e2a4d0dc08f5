"""The score that orders a search's candidates."""

import itertools

import pytest

from capbench.tuning.scores import score


@pytest.mark.parametrize(
    ("means", "reference", "better", "expected"),
    [
        ([5, 300], [10, 200], "lower", (0.5 + 1.5) / 2),
        ([-15, -200], [-10, -200], "lower", 0.75),
        ([-5, -200], [-10, -200], "higher", 0.75),
        ([-5, 300], [-10, 200], "higher", 0.5),
        ([-5, 300], [-10, 200], "lower", 1.5),
        ([0, 0], [0, 0], "lower", 1),
        ([1e-30], [1], "lower", 1e-30),
    ],
)
def test_scores_worked_out_by_hand(means, reference, better, expected):
    assert score(means, reference, better) == pytest.approx(expected, abs=0)


@pytest.mark.parametrize(("better", "step"), [("lower", -1), ("higher", 1)])
def test_a_gain_on_any_setting_lowers_the_score_whatever_the_signs(better, step):
    pairs = list(itertools.product([-300, -2, 0, 0.5, 40], repeat=2))
    for reference, means in itertools.product(pairs, pairs):
        first, second = means
        before = score(means, reference, better)
        assert score([first + step, second], reference, better) < before
        assert score([first, second + step], reference, better) < before
