"""Tables in a terminal and in a pipe."""

import pytest

from commands import QUICK, scenario
from made_up import put

pytestmark = pytest.mark.usefixtures("store")


def test_the_table_fits_80_columns_and_is_plain_in_a_pipe(cli, monkeypatch):
    parameters = "parameter=1," * 9
    put({"x": {f"a-long-label({parameters})": [6.2e8, 7e8, 8e8, 9e8], "b": [1, 2, 3, 5]}})
    piped = cli("leaderboard").out
    assert piped.isascii()
    assert "\x1b" not in piped
    assert parameters in piped
    assert cli("leaderboard").out == piped
    monkeypatch.setenv("COLUMNS", "80")
    narrow = cli("leaderboard").out
    assert max(map(len, narrow.splitlines())) <= 80
    assert "755,000,000" in narrow
    assert "…" not in narrow


@pytest.mark.slow
def test_200_settings_end_in_one_table(cli):
    costs = [step / 1000 for step in range(200)]
    path = scenario("[uniform]", f"sweep: {{cost: {costs}}}")
    output = cli("run", path, "--seeds", 1, "--set", "horizon=5", *QUICK).out
    assert len(output.splitlines()) < 15
    assert "overall, on 200 settings" in output
