"""Checking that a policy keeps its contract: one function for each rule."""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capbench.api.opening import opened, opened_worlds
from capbench.api.settings import world_of
from capbench.authoring.comparison.comparer import Comparer, summary
from capbench.authoring.corners import Corner, corners_for
from capbench.authoring.findings import (
    Finding,
    fixed_seed_fault,
    generator_marks,
    insist,
    verdicts,
)
from capbench.common.values import Floats, Ints
from capbench.compiling.jit import Mode, running
from capbench.contracts import names
from capbench.contracts.kernel_owner import intercepting
from capbench.contracts.policy import Policy, Problem
from capbench.errors import InputError, NotApplicable, PolicyError
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker, signature
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.loading import Overrides, load_all
from capbench.simulation.checking import checked_bounds
from capbench.simulation.failures import described
from capbench.simulation.simulator import run_trial

_ROUNDS = 1000  # of a trial in an environment
_MOST_ROUNDS = 5000  # that are played of a scenario's horizon
_NEVER_FILLED = (
    "`action` stayed zeros in every round. If a function that select calls assigns to the name, "
    "as in `action = ...`, write `action[:] = ...`"
)


class _RecordingPolicy(Policy):
    """Plays a policy to the horizon whatever it promises, and keeps all that it said."""

    def __init__(self, policy: Policy, problem: Problem) -> None:
        clash = names.first_clash(policy, names.OF_POLICY_OBJECT)
        if clash:
            raise PolicyError(clash)
        self.problem = problem
        self.grouped = policy.grouped
        self.marks_at_start = generator_marks()
        self.promises: list[bool] = []
        self.actions: list[list[int]] = []
        self.bounds: list[object] = []
        self._policy = policy

    def select(self) -> ArrayLike:
        settled = self._policy.settled
        if not names.SETTLED.accepts(settled):
            raise PolicyError(names.SETTLED.clash(type(self._policy).__name__, settled))
        self.promises.append(settled)
        self._selected = self._policy.select()
        return self._selected

    def update(self, action: Ints, reward: Floats) -> None:
        # Demand may have cut `action`, so this keeps what the policy asked for.
        self.actions.append(np.asarray(self._selected, np.int64).tolist())
        self._policy.update(action, reward)
        self.bounds.append(copy.deepcopy(self._policy.capacity_bounds()))

    def observe(self, info: Mapping[str, Any]) -> None:
        self._policy.observe(info)

    def diagnostics(self) -> Mapping[str, float]:
        return self._policy.diagnostics()


class _Maker:
    """Makes the policy under test, and keeps the problems that it was given."""

    def __init__(self, policy: type[Policy], params: Mapping[str, Any]) -> None:
        self.func = policy  # as a `partial` has it
        self.problems: list[Problem] = []
        self._params = params

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Policy:
        self.problems.append(problem)
        policy: Policy = maker(POLICY, self.func, copy.deepcopy(self._params))(problem, rng)
        return policy


_Players = list[_RecordingPolicy]
"""The policy of one trial, or each of the players of a decentralised one."""


def _play(make: _Maker, corner: Corner, seed: int) -> _Players:
    """Play a trial with every index checked."""
    players: _Players = []

    def make_recording(problem: Problem, rng: np.random.Generator) -> Policy:
        players.append(_RecordingPolicy(make(problem, rng), problem))
        return players[-1]

    make_recording.func = make.func  # type: ignore[attr-defined]
    with running(Mode.CHECKED):
        run_trial(make_recording, corner.worlds, corner.horizon, seed, rounds=_MOST_ROUNDS)
    return players


def _broken_promise(player: _RecordingPolicy) -> str | None:
    promises = player.promises[: len(player.actions)]
    if not any(promises):
        return None
    first = promises.index(True)
    promised = player.actions[first]
    for t, action in enumerate(player.actions[first:], first + 1):
        if action != promised:
            return (
                f"it was settled in round {first + 1} and played {promised}, but in round {t} it "
                f"plays {action}. Set `settled` only once select() can never "
                "change, or the regret will be wrong"
            )
    return None


def _malformed_bounds(player: _RecordingPolicy) -> str | None:
    advice = "Return two arrays of whole numbers with 0 ≤ lower ≤ upper, or None"
    for t, bounds in enumerate(player.bounds, 1):
        if bounds is None:
            continue
        try:
            lower, upper = checked_bounds(bounds, player.problem.arms)
        except PolicyError as error:
            return f"round {t}: {error}. {advice}"
        is_malformed = (lower < 0) | (lower > upper)
        if is_malformed.any():
            arm = is_malformed.argmax()
            return f"round {t}: arm {arm} has the bounds {lower[arm]} and {upper[arm]}. {advice}"
    return None


def _unrepeatable(one_trial: _Players, same_seed: _Players) -> str | None:
    if [player.actions for player in one_trial] == [player.actions for player in same_seed]:
        return None
    return (
        "two trials with one seed played different actions. Draw from self.rng and not from a "
        "generator of your own, and keep no state in the class or the module"
    )


def _first_fault(rule: Callable[[_RecordingPolicy], str | None], players: _Players) -> str | None:
    for player in players:
        fault = rule(player)
        if fault:
            return fault
    return None


class _Timing(NamedTuple):
    arms: int
    seconds_per_round: float


@dataclass
class _Result:
    """What came of one corner. It has a `timing` if the policy played it to the end."""

    faults: dict[str, str | None] = field(default_factory=dict)  # by check
    timing: _Timing | None = None
    why_declined: str = ""
    has_used_plays: bool = False
    comparer: Comparer = field(default_factory=Comparer)


def _apply_rules(make: _Maker, corner: Corner, result: _Result) -> None:
    with intercepting(Policy, result.comparer):
        first = _play(make, corner, seed=0)
    again = _play(make, corner, seed=0)
    other_seed = _play(make, corner, seed=1)
    after_other_seed = _play(make, corner, seed=0)
    result.faults["seed"] = (
        _unrepeatable(first, again)
        or _unrepeatable(first, after_other_seed)
        or fixed_seed_fault(first[0].marks_at_start, other_seed[0].marks_at_start)
    )
    result.faults["bounds"] = _first_fault(_malformed_bounds, first + other_seed)
    result.faults["settled"] = _first_fault(_broken_promise, first + other_seed)

    result.has_used_plays = any(np.any(player.actions) for player in first)

    rounds = len(first[0].actions)
    seconds = 0.0
    if not result.faults["bounds"]:  # Else this trial would only fail on them.
        seconds = run_trial(make, corner.worlds, corner.horizon, 0, rounds=rounds).seconds
    result.timing = _Timing(make.problems[0].arms, seconds / rounds)


def _check_corner(policy: type[Policy], params: Mapping[str, Any], corner: Corner) -> _Result:
    make = _Maker(policy, params)
    result = _Result()
    try:
        _apply_rules(make, corner, result)
    except NotApplicable as reason:
        result.why_declined = str(reason)
    except (Exception, SystemExit) as error:
        result.faults["actions"] = (
            f"{described(error, policy)}\nMake it play this case, or raise "
            "capbench.NotApplicable in the constructor to skip such problems"
        )
    result.faults["kernels"] = result.comparer.difference
    where = f"with {corner.name}"
    if make.problems:
        where += f" ({make.problems[0]})"
    result.faults = {check: f"{where}, {fault}" for check, fault in result.faults.items() if fault}
    return result


def _summarise(results: list[_Result], cases: str) -> list[Finding]:
    """Give each check the fault of the first corner that has one. `cases` names the corners."""
    faults: dict[str, str] = {}
    for result in results:
        for check, fault in result.faults.items():
            if fault:
                faults.setdefault(check, fault)

    timings = [result.timing for result in results if result.timing]
    if not timings:
        declined = (
            f"it declined every instance ({results[-1].why_declined}). Raise NotApplicable only "
            "where it cannot play, or name its own world with --environment or --scenario"
        )
        faults.setdefault("actions", declined)
        return [Finding(check, False, fault) for check, fault in faults.items()]

    largest = max(timings, key=lambda timing: timing.arms)
    rest = ", and it declines the rest" if len(timings) < len(results) else ""
    passes = {
        "actions": f"legal on {len(timings)} of {len(results)} {cases}{rest}",
        "seed": "the same seed gives the same actions",
        "bounds": "well formed wherever it reports any",
        "settled": "its action never changed once it was settled",
    }
    comparison = summary([result.comparer for result in results])
    if comparison:
        passes["kernels"] = comparison
        if not any(result.has_used_plays for result in results):
            faults.setdefault("kernels", _NEVER_FILLED)
    passes["time"] = f"{largest.seconds_per_round * 1e6:,.1f} µs a round with K = {largest.arms}"
    return verdicts(passes, faults)


def _settings_of(scenario: Any) -> list[Corner]:
    corners = []
    for loaded in load_all([scenario], Overrides(no_policies=True)):
        for setting in loaded.settings:
            worlds = partial(world_of, setting)
            corners.append(Corner(f"the setting {setting.name}", worlds, setting.horizon))
    return corners


def findings(
    policy: str | type[Policy], params: Mapping[str, Any] | None, environment: Any, scenario: Any
) -> list[Finding]:
    """Return the verdict of every check, and leave the global random generators as they were."""
    if environment is not None and scenario is not None:
        raise InputError("give an environment or a scenario, not both")
    with random_state_kept(), ExitStack() as stack:
        policy_class, given = stack.enter_context(opened(POLICY, policy, params))
        given = signature(POLICY, policy_class).checked(given)
        if policy_class.grouped is True and environment is None and scenario is None:
            environment = "priorities"  # The corners have no groups.
        cases = "settings"
        if environment is not None:
            worlds = stack.enter_context(opened_worlds(environment, _ROUNDS))
            corners = [Corner(f"the environment {environment}", worlds, _ROUNDS)]
        elif scenario is not None:
            corners = _settings_of(scenario)
        else:
            corners = corners_for(given)
            cases = "corner instances"
        results = [_check_corner(policy_class, given, corner) for corner in corners]
        return _summarise(results, cases)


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
    insist(findings(policy, params, environment, scenario), PolicyError)
