"""Figures against a swept key."""

import pytest

import capbench
import made_up

pytestmark = pytest.mark.usefixtures("store")


def test_an_interval_that_ends_past_the_horizon_is_drawn_up_to_it():
    # Of nine trials, the median's interval runs from the second to the eighth. The horizon is 100.
    early = [made_up.bounded(1.0, time) for time in (10, 20, 30, 40, 50, 60, 70, 80, 90)]
    late = [made_up.bounded(1.0, time) for time in (10, 20, 30, 40, 50, 60, None, None, None)]
    made_up.put({"early": {"p": early}, "late": {"p": late}}, seeds=9, swept="kind")

    (axes,) = capbench.load().plot("convergence-by-kind").axes
    (intervals,) = axes.collections
    heights = [segment[:, 1].tolist() for segment in intervals.get_segments()]
    assert heights == [[20, 80], [20, 100]]
    assert axes.get_ylim()[1] >= 100
