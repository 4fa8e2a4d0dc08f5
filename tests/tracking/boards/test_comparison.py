"""Two policies, seed by seed."""

import pytest

from made_up import put

pytestmark = pytest.mark.usefixtures("store")


def test_compare_gives_the_paired_difference(cli):
    put({"x": {"a": [11, 22, 33, 44], "b": [10, 20, 30, 40]}, "y": {"a": [1] * 4, "b": ["failed"]}})
    x, y = cli("compare", "a", "b", "--format", "json").json()
    # The differences 1 to 4 have the deviation √(5/3).
    difference = [x[key] for key in ("difference", "difference_low", "difference_high")]
    assert difference == pytest.approx([2.5, 2.5 - 2.05426, 2.5 + 2.05426], abs=1e-5)
    assert (x["p_value"], y["difference"], y["note"][:16]) == (1 / 8, None, "b: 1 of 4 failed")
    assert "0.4 to 4.6" in cli("compare", "a", "b", "s").out
    assert "no entry has the label 'c'" in cli("compare", "a", "c", status=2).err
