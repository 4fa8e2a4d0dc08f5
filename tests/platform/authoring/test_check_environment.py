"""`check-environment` on worlds that keep the contract."""

import pytest

import capbench
from small_worlds import TwoGroups


@pytest.mark.parametrize("name", ["delayed", "switching-cost", "random-capacity(reveal=true)"])
def test_the_bundled_environments_pass_the_check(name):
    assert capbench.check_environment(name, horizon=100) is None


@pytest.mark.slow
@pytest.mark.parametrize("world", ["priorities(spread=0.5)", "players", TwoGroups])
def test_worlds_with_groups_pass_the_check(world):
    assert capbench.check_environment(world, horizon=20) is None
