import pandas as pd
import pytest

import capbench
from made_up import put, trials

pytestmark = pytest.mark.usefixtures("store")


def rows(*columns, **selection):
    board = capbench.load(**selection).leaderboard()
    return board[list(columns)].astype(object).where(board.notna(), None).to_numpy().tolist()


def test_the_figures_of_a_row(cli):
    def trial(regret, time, wrong=0):
        return {
            "regret": regret,
            "converged": bool(time),
            "convergence_time": time,
            "wrong_capacities": wrong,
        }

    slow = [trial(10, 5), trial(20, 9), trial(30, 12), trial(60, None, 2)]
    never = [trial(200, 7), trial(210, 8), trial(220, None), trial(250, None)]
    put({"x": {"slow": slow, "never": never, "silent": [5, 15, 25, 55]}})
    silent, row, late = cli("leaderboard", "--format", "json").json()
    assert list(row)[:6] == ["scenario", "setting", "setting_id", "policy", "version", "owner"]
    # The deviation is √(1400/3), and Student's t with 3 degrees of freedom gives 3.18245.
    expected = {"place": 2, "seeds": 4, "failed": 0, "regret": 30, "regret_low": 0}
    expected |= {"regret_high": 30 + 34.3743, "regret_median": 25, "regret_worst": 60, "ratio": 1.2}
    expected |= {"share_of_best": 0.97, "converged": 0.75, "convergence_time": 10.5}
    expected |= {"wrong_capacities": 0.5, "seconds": 0.5, "optimal_from": None}
    assert {key: row[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    assert (late["converged"], late["convergence_time"]) == (0.5, None)
    assert (silent["converged"], silent["convergence_time"]) == (None, None)
    lines = [line.split() for line in cli("leaderboard").out.splitlines()]
    assert ["never", ">100", "50%", "0"] in lines and ["never", "215", "250", "500", "ms"] in lines
    assert ["1", "1-3", "silent", "25", "0", "to", "59", "1.00", "97.5%"] in lines


def test_no_entry_is_ranked_on_its_survivors(cli):
    entries = {"whole": [9, 9, 9, 9], "short": [1, 1], "fails": [1, 1, 1, "failed"]}
    put({"x": {**entries, "slow": [1, 1, "timeout", 1], "skips": [1, 1, 1, "skipped"]}})
    assert rows("policy", "rank", "regret", "seeds", "failed", "note") == [
        ["whole", 1, 9, 4, 0, None],
        ["short", None, None, 2, 0, "lacks 2 of 4 seeds"],
        ["fails", None, None, 3, 1, "1 of 4 failed: why it is failed"],
        ["slow", None, None, 3, 1, "1 of 4 timed out: why it is timeout"],
        ["skips", None, None, 3, 0, "1 of 4 skipped: why it is skipped"],
    ]
    assert "short is not ranked: lacks 2 of 4 seeds" in cli("leaderboard").out
    assert rows("policy", "place", seeds=2, policies=["whole", "short"]) == [
        ["short", 1],
        ["whole", 2],
    ]
    assert "Did you mean 'whole'" in cli("leaderboard", "--policy", "whle", status=2).err


def test_one_seed_gives_no_interval(cli):
    put({"x": {"a": [1], "b": [0]}}, seeds=1)
    assert rows("regret_low", "regret_high", "ratio") == [[None, None, 1], [None, None, None]]
    for form in ("table", "csv", "json", "markdown", "latex"):
        for command in (["leaderboard"], ["compare", "a", "b"]):
            assert not {"nan", "inf"} & set(cli(*command, "--format", form).out.lower().split())


def test_parts_merge_to_one_row_a_seed_ok_first_then_the_newest():
    entry = put({"x": {"a": [1, "failed", 3, "failed"]}}).entries()["x", "a"]
    entry.add({"trials": trials(["failed", 20, 30, "timeout"])})
    found = capbench.load().trials
    assert found["status"].tolist() == ["ok", "ok", "ok", "timeout"]
    assert found["regret"].tolist()[:3] == [1, 20, 30]


def test_a_board_shows_each_owners_latest_request_and_versions(monkeypatch):
    put({"x": {"mine": [1] * 4, "base": [5] * 4}}, versions={"mine": "v1"})
    put({"x": {"mine": [2] * 4}}, versions={"mine": "v2"})
    assert rows("policy", "version") == [["mine", "v2"], ["base", "base"]]
    put({"x": {"mine": [3] * 2, "base": []}, "y": {"base": [7] * 2}}, owner="other", seeds=2)
    put({"x": {"mine": []}}, versions={"mine": "v1"})
    mine = [["v1", "tester", 1], ["base", "tester", 2], ["mine", "other", None]]
    assert rows("version", "owner", "place") == mine
    assert rows("setting", "version", all=True)[:4] == [
        ["x", v] for v in ("v1", "v2", "base", "mine")
    ]
    assert ["y", "base"] in rows("setting", "version", all=True)
    monkeypatch.setenv("CAPBENCH_OWNER", "other")
    theirs = [["x", "v1", "tester"], ["x", "mine", "other"], ["x", "base", "other"]]
    assert rows("setting", "version", "owner")[:4] == [*theirs, ["y", "base", "other"]]
    monkeypatch.setenv("CAPBENCH_OWNER", "newcomer")
    assert rows("version", "owner", "place") == mine


def test_the_overall_table(cli):
    put({"x": {"a": [1] * 6, "b": [8] * 6, "guest": [0.5] * 6}}, seeds=6, scenario="suite/one")
    more = {"x": {"a": [1] * 6, "b": [8] * 6}, "y": {"a": [4] * 6, "b": [2] * 6}}
    put({**more, "z": {"a": [0] * 6, "b": [3] * 6}}, seeds=6, scenario="suite/two")
    put({"w": {"a": [99] * 6, "b": [1] * 6}}, seeds=6, scenario="elsewhere")
    # x counts once. The ratios are √(1·2) and √(8·1), without z, whose leader has no regret.
    found = cli("leaderboard", "suite", "--overall", "--format", "json").json()
    assert [dict(list(row.items())[:5]) for row in found] == [
        pytest.approx({"policy": p, "settings": 3, "mean_rank": r, "wins": w, "regret_ratio": q})
        for p, r, w, q in [("a", 4 / 3, 2, 2**0.5), ("b", 5 / 3, 1, 8**0.5)]
    ]
    table = cli("leaderboard", "suite").out
    assert "too few of them: guest" in table
    assert "The ratio leaves out 1" in table


def test_the_overall_table_says_when_a_label_stands_for_two_versions(cli):
    put({"x": {"a": [1] * 4}}, scenario="one")
    put({"y": {"a": [1] * 4}}, scenario="two", versions={"a": "edited"})
    assert "Not the same version on every setting: a." in cli("leaderboard").out


def test_compare_gives_the_paired_difference(cli):
    put({"x": {"a": [11, 22, 33, 44], "b": [10, 20, 30, 40]}, "y": {"a": [1] * 4, "b": ["failed"]}})
    x, y = cli("compare", "a", "b", "--format", "json").json()
    # The differences 1 to 4 have the deviation √(5/3).
    found = [x[key] for key in ("difference", "difference_low", "difference_high")]
    assert found == pytest.approx([2.5, 2.5 - 2.05426, 2.5 + 2.05426], abs=1e-5)
    assert (x["p_value"], y["difference"], y["note"][:16]) == (1 / 8, None, "b: 1 of 4 failed")
    assert "0.4 to 4.6" in cli("compare", "a", "b", "s").out
    assert "no entry has the label 'c'" in cli("compare", "a", "c", status=2).err


def test_the_table_fits_80_columns_and_is_plain_in_a_pipe(cli, monkeypatch):
    put(
        {
            "x": {
                "a-long-label(" + "parameter=1," * 9 + ")": [6.2e8, 7e8, 8e8, 9e8],
                "b": [1, 2, 3, 5],
            }
        }
    )
    piped = cli("leaderboard").out
    assert piped.isascii() and "\x1b" not in piped and "parameter=1," * 9 in piped
    assert cli("leaderboard").out == piped
    monkeypatch.setenv("COLUMNS", "80")
    narrow = cli("leaderboard").out
    assert max(map(len, narrow.splitlines())) <= 80
    assert "755,000,000" in narrow and "…" not in narrow


def test_without_results_there_is_a_message(cli):
    assert "has no results" in cli("leaderboard", status=2).err
    put({"x": {"a": [1] * 4}})
    assert "Stored: s." in cli("export", "t", status=2).err
    assert "no results in" in cli("leaderboard", "--tracking-uri", "nowhere", status=2).err
    assert isinstance(capbench.load("s").trials, pd.DataFrame)
