"""The figure of `fit`."""

import pytest

from capbench_serving.loadtest import plot
from capbench_serving.loadtest.fitting import fit_arm
from capbench_serving.loadtest.measurements import Measurements


def test_it_shows_every_measurement_against_the_fit():
    arm = fit_arm("a", Measurements({1: [4, 6], 2: [10], 4: [15], 8: [15]}))
    measured, _, fitted = plot.plot_fits([arm], "users", "tps").axes[0].lines
    assert measured.get_xydata().tolist() == [[1, 4], [1, 6], [2, 10], [4, 15], [8, 15]]
    loads, rewards = fitted.get_data()
    assert list(rewards) == pytest.approx([5 * min(load, 3) for load in loads])


def test_of_too_many_arms_it_shows_the_worst_fit(monkeypatch):
    monkeypatch.setattr(plot, "MOST_PANELS", 1)
    good = fit_arm("good", Measurements({1: [5], 2: [10], 4: [10]}))
    bad = fit_arm("bad", Measurements({1: [5], 2: [9], 4: [1]}))
    (panel,) = plot.plot_fits([good, bad], "users", "tps").axes
    assert panel.get_title().startswith("bad")


def test_it_shades_the_loads_that_miss_the_target():
    measured = Measurements(
        rewards={1: [10], 5: [50], 15: [70]}, latencies={1: [100], 5: [100], 15: [300]}
    )
    figure = plot.plot_fits([fit_arm("a", measured, target=250)], "users", "tps", "ms")
    assert [span.get_x() for span in figure.axes[0].patches] == [12.5]
    assert figure.axes[0].get_title().endswith("meets the target up to 12")
    assert figure.legends[0].texts[-1].get_text() == "ms above 250"
