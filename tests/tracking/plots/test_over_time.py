"""Figures against the round, for more settings than have room."""

import pytest

import capbench
from capbench_tracking.plots import over_time, panels
from commands import QUICK, scenario

pytestmark = pytest.mark.usefixtures("store")


def test_a_figure_says_that_it_leaves_settings_out(cli, monkeypatch):
    monkeypatch.setattr(panels, "MOST_PANELS", 2)
    monkeypatch.setattr(over_time, "MOST_PANELS", 2)
    cli("run", scenario("[orch]", "sweep: {cost: [0, 0.1, 0.2]}"), *QUICK)
    results = capbench.load()
    for name in ("regret", "bounds"):
        figure = results.plot(name)
        assert len(figure.axes) == 2
        assert "(the first 2 of 3 panels)" in figure.get_suptitle().replace("\n", " "), name
