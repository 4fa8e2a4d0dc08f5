"""The instance that a scenario's values give for a seed."""

import pytest

from capbench import instance_of
from commands import write
from scenario_text import CLEAN


def instance_with(old, new, *, seed=0, arms=3):
    """Return a seed's instance of `CLEAN`, with `old` replaced by `new`."""
    assert old in CLEAN
    text = CLEAN.replace(old, new).replace("arms: 3", f"arms: {arms}")
    return instance_of(write("s.yaml", text), seed=seed)


def many_arms(utility):
    return instance_with("{uniform: [1, 11]}", utility, arms=4000)


@pytest.mark.parametrize(("capacity", "plays"), [(100, 330), (101, 334)])
def test_a_ratio_is_rounded_up_exactly(capacity, plays):
    assert instance_with("{integers: [10, 20]}", str(capacity)).plays == plays


def test_integers_are_drawn_from_the_whole_range_with_both_ends():
    assert set(many_arms("1").capacity) == set(range(10, 21))


def test_a_choice_draws_only_its_values():
    assert set(many_arms("{choice: [0.5, 7]}").utility) == {0.5, 7}


def test_a_loguniform_draw_keeps_to_its_range_and_has_its_geometric_middle_as_median():
    utilities = sorted(many_arms("{loguniform: [1, 10000]}").utility)
    assert utilities[0] >= 1
    assert utilities[-1] <= 10_000
    assert utilities[2000] == pytest.approx(100, rel=0.3)


def test_an_instance_seed_fixes_the_instance():
    usual = write("usual.yaml", CLEAN)
    for seed in (0, 1):
        fixed = instance_with("  arms: 3", "  arms: 3\n  seed: 7", seed=seed)
        assert fixed == instance_of(usual, seed=7)
    assert instance_of(usual, seed=7) != instance_of(usual, seed=0)
