"""Which rows are shown where there is no room for all."""

import pytest

import capbench
from capbench_tracking.formats.summaries import end_of_run
from made_up import boards, put

pytestmark = pytest.mark.usefixtures("store")


@pytest.mark.slow
def test_the_latest_policies_are_never_dropped_for_150_better_ones(cli):
    sweep = {f"e(x={x})": [x + 1] * 4 for x in range(150)}
    put({setting: {**sweep, "base": [500] * 4} for setting in "xy"})
    put({setting: {"new": [900] * 4, "broken": ["failed"] * 4} for setting in "xy"})
    profile = capbench.load().plot("profile")
    wanted = ["new", "base", *(f"e(x={x})" for x in range(10))]
    assert sorted(text.get_text() for text in profile.legends[0].get_texts()) == sorted(wanted)
    assert "12 of 152 entries" in profile.get_suptitle()

    first_setting, _, overall = end_of_run(boards())
    last_rows = [(row.get("place"), row["policy"]) for row in first_setting.rows[-3:]]
    assert last_rows == [("151", "base"), ("152", "new"), (None, "broken")]
    assert len(first_setting.rows) == 20
    assert len(overall.rows) == 19
    assert first_setting.notes[-1].startswith("Not shown: 133 more")
