"""Taking rows off an owner's boards."""

import pytest

import capbench
from made_up import labels_shown, put

pytestmark = pytest.mark.usefixtures("store")


def test_forget_takes_rows_off_my_board_only_and_a_run_brings_them_back(cli, monkeypatch):
    labels = ["a", "b(x=[1])", "b(x=[2])", "c"]
    put({"x": dict.fromkeys(labels, [1] * 4)}, owner="other")
    put({"x": dict.fromkeys(labels, [1] * 4)})
    put({"x": {"a": [1] * 4, "c": [1] * 4}}, scenario="t")
    assert cli("forget", "b(x=[1])").out == "s: forgot b(x=[1])\n"
    assert "no entry has the label 'd*'" in cli("forget", "c", "d*", status=2).err
    assert labels_shown("s") == ["a", "b(x=[2])", "c"]
    cli("forget", "b*", "c", "--scenario", "s")
    assert labels_shown("s") == ["a"]
    assert labels_shown("t") == ["a", "c"]
    assert labels_shown("s", all=True) == labels
    put({"x": {"c": []}})
    assert labels_shown("s") == ["a", "c"]
    cli("forget", "*")
    assert "forgotten every row" in cli("leaderboard", status=2).err
    monkeypatch.setenv("CAPBENCH_OWNER", "other")
    assert labels_shown("s") == labels
    assert len(capbench.load("s").trials) == 16


def test_one_owners_row_can_be_forgotten_and_no_older_version_takes_its_place(cli):
    put({"x": {"a": [1] * 4}}, owner="other", versions={"a": "v1"})
    put({"x": {"a": [2] * 4}}, owner="other", versions={"a": "v2"})
    put({"x": {"a": [3] * 4}})
    cli("forget", "a (other)")
    assert capbench.load().leaderboard()["regret"].tolist() == [3]
