"""Which settings, rows and trials a board shows."""

import pandas as pd
import pytest

import capbench
from commands import QUICK, plugin, scenario
from made_up import labels_shown, leaderboard_rows, put, trials

pytestmark = pytest.mark.usefixtures("store")


def test_parts_merge_to_one_row_a_seed_ok_first_then_the_newest():
    entry = put({"x": {"a": [1, "failed", 3, "failed"]}}).entries()["x", "a"]
    entry.add({"trials": trials(["failed", 20, 30, "timeout"])})
    merged = capbench.load().trials
    assert merged["status"].tolist() == ["ok", "ok", "ok", "timeout"]
    assert merged["regret"].tolist()[:3] == [1, 20, 30]


def test_a_board_shows_each_owners_latest_request_and_versions(monkeypatch):
    put({"x": {"mine": [1] * 4, "base": [5] * 4}}, versions={"mine": "v1"})
    put({"x": {"mine": [2] * 4}}, versions={"mine": "v2"})
    assert leaderboard_rows("policy", "version") == [["mine", "v2"], ["base", "base"]]
    put({"x": {"mine": [3] * 2, "base": []}, "y": {"base": [7] * 2}}, owner="other", seeds=2)
    put({"x": {"mine": []}}, versions={"mine": "v1"})
    mine = [["v1", "tester", 1], ["base", "tester", 2], ["mine", "other", None]]
    assert leaderboard_rows("version", "owner", "place") == mine
    assert leaderboard_rows("setting", "version", all=True)[:4] == [
        ["x", version] for version in ("v1", "v2", "base", "mine")
    ]
    assert ["y", "base"] in leaderboard_rows("setting", "version", all=True)
    monkeypatch.setenv("CAPBENCH_OWNER", "other")
    theirs = [["x", "v1", "tester"], ["x", "mine", "other"], ["x", "base", "other"]]
    assert leaderboard_rows("setting", "version", "owner")[:4] == [*theirs, ["y", "base", "other"]]
    monkeypatch.setenv("CAPBENCH_OWNER", "newcomer")
    assert leaderboard_rows("version", "owner", "place") == mine


def test_latest_shows_only_the_last_requests_policies(cli):
    put({"x": {"old": [1] * 4, "kept": [2] * 4}})
    put({"x": {"kept": [], "new": [3] * 4}})
    rows = cli("leaderboard", "--latest", "--format", "json").json()
    assert [(row["policy"], row["place"]) for row in rows] == [("kept", 1), ("new", 2)]
    assert "no entry has the label" in cli("compare", "old", "new", "--latest", status=2).err


def test_policy_takes_a_label(cli):
    plugin()
    plugin("this as that.py", name="Odd")
    flags = ["--policy", "mine.py(level=2) as as good as (new)"]
    flags += ["--policy", "orch as O", "--policy", "this as that.py"]
    cli("run", scenario(), "--only", *flags, *QUICK)
    assert labels_shown() == ["O", "Odd", "as good as (new)"]
    assert "Did you mean 'orch'" in cli("run", "tiny.yaml", "--policy", "orc as O", status=2).err


def test_without_results_there_is_a_message(cli):
    assert "has no results" in cli("leaderboard", status=2).err
    put({"x": {"a": [1] * 4}})
    assert "Stored: s." in cli("export", "t", status=2).err
    assert "no results in" in cli("leaderboard", "--tracking-uri", "nowhere", status=2).err
    assert isinstance(capbench.load("s").trials, pd.DataFrame)
