"""Which candidates a search tries."""

import pytest

from commands import QUICK
from tunable import candidate_runs, level_of, params_by_label, tunable

pytestmark = pytest.mark.usefixtures("store", "no_figures")


def levels_tried():
    return sorted(level_of(run) for run in candidate_runs())


@pytest.mark.parametrize(
    ("level_range", "budget"),
    [
        ("{choice: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]}", 13),
        ("{integers: [1, 13]}", 40),
    ],
)
def test_a_budget_that_covers_a_finite_space_tries_all_of_it(cli, level_range, budget):
    tunable("{name: mine.py, tune: {level: " + level_range + "}}")
    cli("tune", "s.yaml", "--budget", budget, "--tuning-seeds", 1, "-o", "t.yaml", *QUICK)
    assert levels_tried() == list(range(1, 14))
    assert params_by_label() == {"Mine (tuned)": {"level": 7}}


def test_a_log_scale_on_an_int_searches_whole_numbers(cli):
    tunable("{name: mine.py, tune: {level: {loguniform: [1, 100000]}}}", select="return [0] * 3")
    cli("tune", "s.yaml", "--budget", 9, "--tuning-seeds", 1, "-o", "t.yaml", *QUICK)
    levels = levels_tried()
    assert len(set(levels)) == 9
    assert levels[4] < 5000  # On an even scale, the median would be near 50,000.
