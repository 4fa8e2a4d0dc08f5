"""Forgetting, `--latest`, and boards with more than there is room for."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import capbench
from capbench_tracking.formats.summaries import end_of_run
from capbench_tracking.pages.reproducing import commands_for
from capbench_tracking.plots.rendering import rendered
from commands import QUICK, all_runs, mlflow_client, numbers, plugin, scenario
from made_up import put

pytestmark = pytest.mark.usefixtures("store")


def policies(scenario=None, **selection):
    return sorted(set(capbench.load(scenario, **selection).leaderboard()["policy"]))


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_forget_takes_rows_off_my_board_only_and_a_run_brings_them_back(cli, monkeypatch):
    labels = ["a", "b(x=[1])", "b(x=[2])", "c"]
    put({"x": dict.fromkeys(labels, [1] * 4)}, owner="other")
    put({"x": dict.fromkeys(labels, [1] * 4)})
    put({"x": {"a": [1] * 4, "c": [1] * 4}}, scenario="t")
    assert cli("forget", "b(x=[1])").out == "s: forgot b(x=[1])\n"
    assert "no entry has the label 'd*'" in cli("forget", "c", "d*", status=2).err
    assert policies("s") == ["a", "b(x=[2])", "c"]
    cli("forget", "b*", "c", "--scenario", "s")
    assert (policies("s"), policies("t"), policies("s", all=True)) == (["a"], ["a", "c"], labels)
    put({"x": {"c": []}})
    assert policies("s") == ["a", "c"]
    cli("forget", "*")
    assert "forgotten every row" in cli("leaderboard", status=2).err
    monkeypatch.setenv("CAPBENCH_OWNER", "other")
    assert policies("s") == labels and len(capbench.load("s").trials) == 16


def test_one_owners_row_can_be_forgotten_and_no_older_version_takes_its_place(cli):
    put({"x": {"a": [1] * 4}}, owner="other", versions={"a": "v1"})
    put({"x": {"a": [2] * 4}}, owner="other", versions={"a": "v2"})
    put({"x": {"a": [3] * 4}})
    cli("forget", "a (other)")
    assert capbench.load().leaderboard()["regret"].tolist() == [3]


def test_latest_shows_only_the_last_requests_policies(cli):
    put({"x": {"old": [1] * 4, "kept": [2] * 4}})
    put({"x": {"kept": [], "new": [3] * 4}})
    rows = cli("leaderboard", "--latest", "--format", "json").json()
    assert [(row["policy"], row["place"]) for row in rows] == [("kept", 1), ("new", 2)]
    assert "no entry has the label" in cli("compare", "old", "new", "--latest", status=2).err


@pytest.mark.slow
def test_the_latest_policies_are_never_dropped_for_150_better_ones(cli):
    sweep = {f"e(x={n})": [n + 1] * 4 for n in range(150)}
    put({setting: {**sweep, "base": [500] * 4} for setting in "xy"})
    put({setting: {"new": [900] * 4, "broken": ["failed"] * 4} for setting in "xy"})
    results = capbench.load()
    wanted = ["new", "base", *(f"e(x={n})" for n in range(10))]
    assert sorted(legend(results.plot("profile"))) == sorted(wanted)
    assert "12 of 152 entries" in results.plot("profile").get_suptitle()
    x, _, overall = end_of_run(results._boards)
    assert [(row.get("place"), row["policy"]) for row in x.rows[-3:]] == [
        ("151", "base"),
        ("152", "new"),
        (None, "broken"),
    ]
    assert (len(x.rows), len(overall.rows), x.notes[-1][:19]) == (20, 19, "Not shown: 133 more")


@pytest.mark.slow
def test_200_settings_end_in_one_table(cli):
    costs = [n / 1000 for n in range(200)]
    path = scenario("[uniform]", f"sweep: {{cost: {costs}}}")
    said = cli("run", path, "--seeds", 1, "--set", "horizon=5", *QUICK).out
    assert len(said.splitlines()) < 15 and "overall, on 200 settings" in said


def test_the_matrix_has_intervals_and_the_best_in_bold(cli):
    x = {"a": [1, 2, 3, 4, 5, 6], "b": [20, 21, 22, 23, 24, 25]}
    put({"x": x, "y": {"a": [5, 9] * 3, "b": [6] * 6, "c": ["failed"]}}, seeds=6)
    # 2.571·√(3.5/6) is 1.96, and 2.571·√(4.8/6) is 2.30.
    assert cli("leaderboard", "--matrix", "--format", "markdown").out.splitlines()[2:7] == [
        "| policy | x | y |",
        "| --- | --: | --: |",
        "| a | **3.5 ± 2.0** | 7.0 ± 2.3† |",
        "| b | 22.5 ± 2.0 | **6.0 ± 0.0** |",
        "| c | - | - |",
    ]
    assert (
        r"a & {\fontseries{b}\selectfont 3.5\,"
        in cli("leaderboard", "--matrix", "--format", "latex").out
    )
    assert cli("leaderboard", "--matrix", "--format", "json").json()[0] == {
        "policy": "a",
        "s: x": 3.5,
        "s: y": 7,
    }


def steps(axes):
    """Each line's ends, and the points at which it rises."""
    lines = [line for line in axes.lines if line.get_drawstyle() == "steps-post"]
    corners = (np.r_[True, np.diff(line.get_ydata())[:-1] != 0, True] for line in lines)
    return [line.get_xydata()[kept].tolist() for line, kept in zip(lines, corners, strict=True)]


def test_the_profile_and_the_share_converged_by_hand():
    def trials(regret, *times):
        row = {"regret": regret, "wrong_capacities": 0}
        return [{**row, "converged": bool(t), "convergence_time": t} for t in times]

    x = {"a": trials(1, 5, 5, 20, None), "b": trials(4, *[None] * 4)}
    put({"x": x, "y": {"a": [6] * 4, "b": [3] * 4}}, scenario="suite/one")
    put(
        {"z": {"a": [0] * 4, "b": [1] * 4}, "w": {"a": ["failed"], "b": [1] * 4}},
        scenario="suite/two",
    )
    results = capbench.load("suite")
    assert sorted(steps(results.plot("profile").axes[0])) == [
        [[1, 0.5], [2, 0.75], [6, 0.75]],
        [[1, 0.5], [4, 0.75], [6, 0.75]],
    ]
    assert steps(results.plot("converged").axes[0]) == [
        [[1, 0], [5, 0.5], [20, 0.75], [100, 0.75]],
        [[1, 0], [100, 0]],
    ]


def test_plot_draws_into_given_axes_and_late_policies_stand_apart(cli):
    path = scenario("[orch, mp-se-sa, pc-capul-old]", "sweep: {cost: [0, 0.1]}")
    cli("run", path, "--set", "horizon=8", *QUICK)
    results, figure = capbench.load(), Figure()
    left, right = figure.subplots(1, 2)
    with pytest.raises(capbench.InputError, match=r"2 panels.*`setting`"):
        results.plot(ax=left)
    name = results.leaderboard()["setting"][0]
    assert results.plot(ax=left, setting=name) is figure
    assert sorted(line.get_ydata()[-1] for line in left.lines) == pytest.approx(
        results.leaderboard()["regret"][:3].tolist()
    )
    results.plot("convergence-by-cost", ax=right)
    rendered(figure, "png")
    assert len(figure.axes) == 2 and len(right.get_legend().get_texts()) == 4
    hollow = [line for line in right.lines if line.get_markerfacecolor() == "white"]
    across = [line.get_transform().transform(line.get_xydata())[0, 0] for line in hollow]
    assert len(across) == 3 and np.diff(across).min() >= hollow[0].get_markersize() * 100 / 72


def test_policy_takes_a_label(cli):
    plugin(), plugin("this as that.py", name="Odd")
    flags = ["mine.py(level=2) as as good as (new)", "orch as O", "this as that.py"]
    cli("run", scenario(), "--only", *(w for f in flags for w in ("--policy", f)), *QUICK)
    assert policies() == ["O", "Odd", "as good as (new)"]
    assert "Did you mean 'orch'" in cli("run", "tiny.yaml", "--policy", "orc as O", status=2).err


@pytest.mark.parametrize(
    "selection",
    [{}, {"seeds": 2}, {"policies": ["orch", "two"], "metric": "seconds"}, {"all": True}],
)
@pytest.mark.slow
def test_the_reports_commands_make_what_it_shows(cli, selection, monkeypatch, empty_store):
    plugin(), scenario("[uniform, orch, pc-capul]")
    with monkeypatch.context() as bob:
        bob.setenv("CAPBENCH_OWNER", "bob")
        cli("run", "tiny.yaml", "--only", "--policy", "mine.py(level=0) as two", *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "mine.py", "--set", "horizon=9", *QUICK)
    cli("run", "tiny.yaml", "--policy", "mine.py(level=2) as two", "--seeds", 5, *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "mine.py", *QUICK)
    cli("forget", "uniform")
    shown = capbench.load(**selection)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(shutil.copytree(empty_store, "elsewhere")))
    *runs, report = map(shlex.split, commands_for(shown._boards[0]))
    for first, *words in runs:
        monkeypatch.setenv("CAPBENCH_OWNER", first.partition("=")[2] or "newcomer")
        cli(*words[first != "capbench" :], *QUICK)
    assert numbers(capbench.load(**selection).trials.sort_values("version")) == numbers(
        shown.trials.sort_values("version")
    )
    page = Path(cli(*report[1:]).out.strip()).read_text()
    assert f"Ranked by {selection.get('metric', 'regret')}" in page
    seeds = {f"0..{selection.get('seeds', 4) - 1}"}  # The five of an earlier request are not shown.
    assert set(re.findall(r"--seeds ([\d.]+)", page)) == seeds


def test_publishing_again_changes_nothing_and_keeps_peoples_own_words(cli):
    def state():
        with mlflow_client() as client:
            found = client.search_experiments(filter_string="name LIKE 'tiny%'")
            rows = [run.info.run_id for run in all_runs(client, "row")]
            return rows, {e.experiment_id: e.tags["mlflow.note.content"] for e in found}

    cli("run", scenario(), *QUICK)
    rows, notes = state()
    with mlflow_client() as client:
        for key, note in notes.items():
            client.set_experiment_tag(key, "mlflow.note.content", f"Before.\n{note}\nAfter.")
    cli("run", "tiny.yaml", *QUICK)
    again, notes = state()
    assert again == rows and len(rows) == len(notes) == 2
    assert all(n.endswith("Before.\n\nAfter.") and n.count("|place") == 1 for n in notes.values())
