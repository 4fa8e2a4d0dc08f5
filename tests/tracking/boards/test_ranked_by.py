"""`--metric`: ranking, comparing and plotting by another column than regret."""

from operator import itemgetter

import pytest

import capbench
from commands import QUICK, plugin, scenario, write
from made_up import bounded, put

pytestmark = pytest.mark.usefixtures("store")


def converging(regret, *times):
    return [bounded(regret, time) for time in times]


def test_never_is_later_than_the_horizon(cli):
    entries = {
        "sure": converging(9, 50, 50, 52, 52),
        "lucky": converging(1, 2, None, None, None),
        "never": converging(2, None, None, None, None),
        "silent": [0] * 4,
    }
    put({"x": entries})
    flags = ["--metric", "convergence_time"]
    sure, lucky, never, silent = cli("leaderboard", *flags, "--format", "json").json()
    figures = itemgetter("policy", "metric_mean", "metric_median", "metric_never", "ratio")
    assert figures(sure) == ("sure", 51, 51, 0, 9)
    assert figures(lucky) == ("lucky", (2 + 3 * 101) / 4, None, 0.75, 1)
    assert figures(never) == ("never", 101, None, 1, 2)
    assert (sure["place"], never["place"], silent["place"]) == (1, 3, None)
    assert silent["note"] == "has no convergence_time on 4 of 4 seeds"
    lines = [line.split() for line in cli("leaderboard", *flags).out.splitlines()]
    assert ["3", "1-3", "never", ">=101.0", "-", ">100", "100%", "2.00", "99.8%"] in lines

    (comparison,) = cli("compare", "sure", "never", *flags, "--format", "json").json()
    assert comparison["difference"] == -50
    assert comparison["seeds_won_a"] == 4
    assert comparison["regret_a"] == 9
    assert comparison["mean_b"] == 101
    error = cli("report", "--metric", "convergence", status=2).err
    assert "Did you mean 'convergence_time'" in error


def test_higher_can_be_better_and_a_row_that_was_not_measured_is_not_ranked(cli):
    plugin()
    write("m.py", "def used(trace):\n    return -1 / trace.actions.sum()")
    sweep = "sweep: {cost: [0, 0.1]}"
    cli("run", scenario("orch", sweep), "--seeds", 6, *QUICK)
    metrics = f"{sweep}\nmetrics: {{name: m.py, better: higher}}"
    cli("run", scenario("[mine.py, mine.py(level=2)]", metrics), "--seeds", 6, *QUICK)
    results = capbench.load(metric="used")
    board = results.leaderboard()[:3]
    assert board["policy"].tolist() == ["Mine(level=2)", "Mine", "orch"]
    assert board["metric_mean"].tolist()[:2] == [-1 / 360, -1 / 180]
    assert board["metrics.used"].tolist()[:2] == [-1 / 360, -1 / 180]
    assert "without this version of the metric" in board["note"][2]
    assert set(results.compare("Mine", "Mine(level=2)")["better"]) == {"Mine(level=2)"}
    assert results.overall()[["policy", "wins"]].to_numpy().tolist()[0] == ["Mine(level=2)", 2]
    assert results.plot("metric-by-cost").axes[0].lines[0].get_ydata().tolist() == [-1 / 360] * 2
    assert results.plot("metric").axes[0].get_yticklabels()[0].get_text() == "Mine(level=2)"
    for form in ("markdown", "latex"):
        table = cli("leaderboard", "--metric", "metrics.used", "--format", form).out
        assert "by used: higher is better" in table
