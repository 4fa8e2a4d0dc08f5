"""`check-policy`."""

import pytest

import capbench
from commands import plugin
from small_worlds import TwoGroups, grouped_policy


@pytest.mark.parametrize(
    ("parts", "check", "advice"),
    [
        ({}, "actions", r"fewer plays than arms.*3 plays, but only 2.*NotApplicable"),
        ({"select": "return [0 / self.problem.sigma] * self.problem.arms"}, "actions", "no noise"),
        (
            {"select": "return os.urandom(1)[0] % 2 * np.eye(self.problem.arms)[0]"},
            "seed",
            "self.rng",
        ),
        ({"select": "next(iter(()))"}, "actions", "seed 0, round 1: StopIteration"),
        ({"init": "np.random.seed(1); np.random.rand()"}, "seed", "global random"),
        (
            {"top": "SEEN = []", "init": "SEEN.append(1); self.level = len(SEEN) % 3 == 0"},
            "seed",
            "",
        ),
        ({"init": "self.capacity_bounds = lambda: ([2] * 3, [1] * 3)"}, "bounds", "lower ≤ upper"),
        ({"init": "self.capacity_bounds = lambda: [1, 2, 3]"}, "bounds", r"\(lower, upper\)"),
        (
            {"select": "self.settled = self.t > 5; self.level = int(self.t > 50)"},
            "settled",
            "settled in round 7 .* in round 51",
        ),
        ({"init": "raise capbench.NotApplicable('no')"}, "actions", "declined every"),
    ],
)
def test_each_failure_says_what_to_change(cli, parts, check, advice):
    plugin(**parts)
    assert f"FAIL  {check}" in cli("check-policy", "mine.py", status=1).out
    with pytest.raises(capbench.PolicyError, match=f"(?s)FAIL  {check}: .*{advice}"):
        capbench.check_policy("mine.py")


@pytest.mark.slow
def test_the_baselines_for_groups_pass_the_check():
    capbench.check_policy("priority-ucb")
    capbench.check_policy("selfish-ucb", environment="players(sensing=true)")


@pytest.mark.slow
def test_an_action_that_the_world_forbids_fails_the_check():
    with pytest.raises(capbench.PolicyError, match="not all on the second"):
        capbench.check_policy(grouped_policy([[0, 3], [0, 0]]), environment=TwoGroups)


@pytest.mark.slow
def test_a_policy_without_groups_is_told_why_it_played_no_setting():
    with pytest.raises(capbench.PolicyError, match=r"declined every instance .*grouped = True"):
        capbench.check_policy("uniform", scenario="worlds/priorities")
