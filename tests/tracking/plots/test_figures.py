"""Drawing into a user's own axes."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import capbench
from capbench_tracking.plots.rendering import rendered
from commands import QUICK, scenario

pytestmark = pytest.mark.usefixtures("store")


def test_plot_draws_into_given_axes_and_late_policies_stand_apart(cli):
    path = scenario("[orch, mp-se-sa, pc-capul-old]", "sweep: {cost: [0, 0.1]}")
    cli("run", path, "--set", "horizon=8", *QUICK)
    results = capbench.load()
    board = results.leaderboard()
    figure = Figure()
    left, right = figure.subplots(1, 2)
    with pytest.raises(capbench.InputError, match=r"2 panels.*`setting`"):
        results.plot(ax=left)
    assert results.plot(ax=left, setting=board["setting"][0]) is figure
    final_regrets = sorted(line.get_ydata()[-1] for line in left.lines)
    assert final_regrets == pytest.approx(board["regret"][:3].tolist())

    results.plot("convergence-by-cost", ax=right)
    rendered(figure, "png")
    assert len(figure.axes) == 2
    assert len(right.get_legend().get_texts()) == 4
    hollow = [line for line in right.lines if line.get_markerfacecolor() == "white"]
    x_pixels = [line.get_transform().transform(line.get_xydata())[0, 0] for line in hollow]
    assert len(x_pixels) == 3
    assert np.diff(x_pixels).min() >= hollow[0].get_markersize() * 100 / 72
