"""The short ways to write seeds."""

import pytest

from capbench.parsing.notation import parse_seeds


@pytest.mark.parametrize(
    ("given", "seeds"),
    [("1000..1002", [1000, 1001, 1002]), (range(9, 2, -3), [3, 6, 9]), ("3,", [3]), ("[3]", [3])],
)
def test_seeds_are_read_in_rising_order(given, seeds):
    assert list(parse_seeds(given)) == seeds
