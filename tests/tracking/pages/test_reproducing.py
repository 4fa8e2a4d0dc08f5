"""The commands with which a report says it can be made again."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import capbench
from capbench_tracking.pages.reproducing import commands_for
from commands import QUICK, numbers, plugin, scenario
from made_up import boards

pytestmark = pytest.mark.usefixtures("store")


def numbers_by_version(selection):
    return numbers(capbench.load(**selection).trials.sort_values("version"))


@pytest.mark.parametrize(
    "selection",
    [{}, {"seeds": 2}, {"policies": ["orch", "two"], "metric": "seconds"}, {"all": True}],
)
@pytest.mark.slow
def test_the_reports_commands_make_what_it_shows(cli, selection, monkeypatch, empty_store):
    plugin()
    scenario("[uniform, orch, pc-capul]")
    with monkeypatch.context() as bob:
        bob.setenv("CAPBENCH_OWNER", "bob")
        cli("run", "tiny.yaml", "--only", "--policy", "mine.py(level=0) as two", *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "mine.py", "--set", "horizon=9", *QUICK)
    cli("run", "tiny.yaml", "--policy", "mine.py(level=2) as two", "--seeds", 5, *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "mine.py", *QUICK)
    cli("forget", "uniform")
    shown = numbers_by_version(selection)
    (board,) = boards(
        seeds=range(selection["seeds"]) if "seeds" in selection else None,
        policies=selection.get("policies", ()),
        metric=selection.get("metric"),
        everything=selection.get("all", False),
    )

    monkeypatch.setenv("MLFLOW_TRACKING_URI", str(shutil.copytree(empty_store, "elsewhere")))
    *runs, report = map(shlex.split, commands_for(board))
    for words in runs:
        owner = words[0].partition("=")[2]  # A command may begin with CAPBENCH_OWNER=NAME.
        monkeypatch.setenv("CAPBENCH_OWNER", owner or "newcomer")
        cli(*words[words.index("capbench") + 1 :], *QUICK)
    assert numbers_by_version(selection) == shown
    page = Path(cli(*report[1:]).out.strip()).read_text()
    assert f"Ranked by {selection.get('metric', 'regret')}" in page
    seeds = {f"0..{selection.get('seeds', 4) - 1}"}  # The five of an earlier request are not shown.
    assert set(re.findall(r"--seeds ([\d.]+)", page)) == seeds
