"""Checking that a policy keeps its contract: which trials are played, and the verdicts.

A *corner* is one case to play: an instance at the edge of the model, or a world that the caller
has named in place of those.
"""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from capbench.api.opening import opened, opened_worlds
from capbench.authoring import policy_rules as rules
from capbench.authoring.comparison.comparer import Comparer, summary
from capbench.authoring.corners import Corner, GivenScenario, corners_for, corners_of_scenario
from capbench.authoring.findings import Check, Finding, raise_failures, verdicts
from capbench.authoring.generator_marks import fixed_seed_fault
from capbench.authoring.policy_trials import Maker, play_recorded
from capbench.contracts.kernel_owner import intercepting
from capbench.contracts.policy import Policy
from capbench.errors import InputError, NotApplicable, PolicyError
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import signature
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.simulation.failures import described
from capbench.simulation.simulator import run_trial

_ROUNDS_IN_ENVIRONMENT = 1000
_ENVIRONMENT_WITH_GROUPS = "priorities"  # It stands in for the corners, which have no groups.
_NEVER_FILLED = (
    "`action` stayed zeros in every round. If a function that select calls assigns to the name, "
    "as in `action = ...`, write `action[:] = ...`"
)


class _Timing(NamedTuple):
    arms: int
    seconds_per_round: float


@dataclass
class _Result:
    """What came of one corner.

    Attributes:
        place: the corner and its problem, as the words that a fault begins with.
        faults: the fault that each check found, or None.
        timing: the policy's speed, if it played the corner to the end.
        why_declined: the policy's reason, if it raised `NotApplicable`.
        has_used_plays: whether any action of the first trial was not all zeros.
    """

    place: str = ""
    faults: dict[Check, str | None] = field(default_factory=dict)
    timing: _Timing | None = None
    why_declined: str = ""
    has_used_plays: bool = False
    comparer: Comparer = field(default_factory=Comparer)


def _apply_rules(make: Maker, corner: Corner, result: _Result) -> None:
    """Play a corner several times. `result` keeps what is known if a later trial fails.

    A recorded trial is a list of players, which has only one unless the policy is decentralised.
    """
    with intercepting(Policy, result.comparer):
        first = play_recorded(make, corner, seed=0)
    again = play_recorded(make, corner, seed=0)
    other_seed = play_recorded(make, corner, seed=1)
    # This shows a policy that keeps something from one trial to the next, as in its class.
    after_other_seed = play_recorded(make, corner, seed=0)
    result.faults[Check.SEED] = (
        rules.unrepeatable(first, again)
        or rules.unrepeatable(first, after_other_seed)
        or fixed_seed_fault(first[0].marks_at_start, other_seed[0].marks_at_start)
    )
    result.faults[Check.BOUNDS] = rules.first_fault(rules.malformed_bounds, first + other_seed)
    result.faults[Check.SETTLED] = rules.first_fault(rules.broken_promise, first + other_seed)
    result.has_used_plays = any(np.any(player.actions) for player in first)

    # Recording and checking indexes are slow, so the timing has a trial of its own.
    rounds = len(first[0].actions)
    seconds = 0.0
    if not result.faults[Check.BOUNDS]:  # Else this trial would only fail on them.
        seconds = run_trial(make, corner.worlds, corner.horizon, seed=0, rounds=rounds).seconds
    result.timing = _Timing(make.problems[0].arms, seconds / rounds)


def _check_corner(policy: type[Policy], params: Mapping[str, object], corner: Corner) -> _Result:
    make = Maker(policy, params)
    result = _Result(place=f"with {corner.name}")
    try:
        _apply_rules(make, corner, result)
    except NotApplicable as reason:
        result.why_declined = str(reason)
    except (Exception, SystemExit) as error:
        result.faults[Check.ACTIONS] = (
            f"{described(error, policy)}\nMake it play this case, or raise "
            "capbench.NotApplicable in the constructor to skip such problems"
        )
    result.faults[Check.KERNELS] = result.comparer.difference
    if make.problems:
        result.place += f" ({make.problems[0]})"
    return result


def _first_faults(results: list[_Result]) -> dict[Check, str]:
    """Give each check the fault of the first corner that has one."""
    faults: dict[Check, str] = {}
    for result in results:
        for check, fault in result.faults.items():
            if fault:
                faults.setdefault(check, f"{result.place}, {fault}")
    return faults


def _summarise(results: list[_Result], corners_noun: str) -> list[Finding]:
    """Return one verdict for each check, over all the corners."""
    faults = _first_faults(results)
    timings = [result.timing for result in results if result.timing]
    if not timings:
        declined = (
            f"it declined every instance ({results[-1].why_declined}). Raise NotApplicable only "
            "where it cannot play, or name its own world with --environment or --scenario"
        )
        faults.setdefault(Check.ACTIONS, declined)
        return [Finding(check, passed=False, detail=fault) for check, fault in faults.items()]

    legal = f"legal on {len(timings)} of {len(results)} {corners_noun}"
    if len(timings) < len(results):
        legal += ", and it declines the rest"
    passes = {
        Check.ACTIONS: legal,
        Check.SEED: "the same seed gives the same actions",
        Check.BOUNDS: "well formed wherever it reports any",
        Check.SETTLED: "its action never changed once it was settled",
    }
    comparison = summary([result.comparer for result in results])
    if comparison:
        passes[Check.KERNELS] = comparison
        if not any(result.has_used_plays for result in results):
            faults.setdefault(Check.KERNELS, _NEVER_FILLED)
    largest = max(timings, key=lambda timing: timing.arms)
    microseconds = largest.seconds_per_round * 1e6
    passes[Check.TIME] = f"{microseconds:,.1f} µs a round with K = {largest.arms}"
    return verdicts(passes, faults)


def findings(
    policy: str | type[Policy],
    params: Mapping[str, object] | None,
    environment: object,
    scenario: GivenScenario | None,
) -> list[Finding]:
    """Return the verdict of every check, and leave the global random generators as they were."""
    if environment is not None and scenario is not None:
        raise InputError("give an environment or a scenario, not both")
    with random_state_kept(), ExitStack() as stack:
        policy_class, all_params = stack.enter_context(opened(POLICY, policy, params))
        all_params = signature(POLICY, policy_class).checked(all_params)
        needs_groups = policy_class.grouped is True  # A property would count as true too.
        if needs_groups and environment is None and scenario is None:
            environment = _ENVIRONMENT_WITH_GROUPS
        corners_noun = "settings"
        if environment is not None:
            worlds = stack.enter_context(opened_worlds(environment, _ROUNDS_IN_ENVIRONMENT))
            corners = [Corner(f"the environment {environment}", worlds, _ROUNDS_IN_ENVIRONMENT)]
        elif scenario is not None:
            corners = corners_of_scenario(scenario)
        else:
            corners = corners_for(all_params)
            corners_noun = "corner instances"
        results = [_check_corner(policy_class, all_params, corner) for corner in corners]
        return _summarise(results, corners_noun)


def check_policy(
    policy: str | type[Policy],
    *,
    params: Mapping[str, Any] | None = None,
    environment: Any = None,
    scenario: Any = None,
) -> None:
    """Check a policy as ``capbench check-policy`` does; made to be called from a test.

    It must play legally on corner instances, give the same actions for the same seed, report
    well-formed bounds, and keep its action once it is settled. Its kernels, if it has any, must do
    the same compiled and as plain Python. With an `environment` or a `scenario`, it plays those in
    place of the corners.

    Raises:
        PolicyError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    raise_failures(findings(policy, params, environment, scenario), PolicyError)
