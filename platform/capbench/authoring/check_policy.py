"""Checking that a policy keeps its contract: one function for each rule."""

import copy
import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from capbench.api.direct import opened, opened_worlds, world_of
from capbench.authoring.findings import Finding, global_random_state, insist
from capbench.compiling.jit import Mode, running
from capbench.contracts.policy import Policy, Problem
from capbench.errors import InputError, NotApplicable, PolicyError
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker, signature
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.loading import Overrides, load_all
from capbench.simulation.checking import checked_bounds
from capbench.simulation.failures import described
from capbench.simulation.players import Maker
from capbench.simulation.simulator import Worlds, run_trial
from capbench.worlds.instance import Instance

_ROUNDS = 1000  # of a trial in an environment
_MOST_ROUNDS = 5000  # that are played of a scenario's horizon


class Corner(NamedTuple):
    name: str
    worlds: Worlds
    horizon: int


def _corner(name: str, horizon: int = 200, **changes: Any) -> Corner:
    usual = {"capacity": [3, 2, 4], "utility": [4.0, 2.0, 1.0], "plays": 11}
    instance = Instance(**{**usual, "cost": 0.1, "sigma": 0.5, **changes})
    return Corner(name, lambda seed: instance, horizon)


# Instances at the edges of the model, where policies tend to break.
CORNERS = (
    _corner("an ordinary instance", 600),
    _corner(
        "the paper's size",
        300,
        capacity=[10 + k * 7 % 11 for k in range(20)],
        utility=[1 + k * 13 % 20 / 2 for k in range(20)],
        plays=330,
    ),
    _corner("one arm", capacity=[4], utility=[2.0]),
    _corner("one arm and one play", capacity=[1], utility=[2.0], plays=1),
    _corner("as many plays as arms", capacity=[1, 1, 1], plays=3),
    _corner("fewer plays than arms", plays=2),
    _corner("no spare play", plays=9),
    _corner("abundant capacity", plays=5),
    _corner("a capacity above the plays", capacity=[30, 2, 4], plays=8),
    _corner("no noise", sigma=0.0),
    _corner("no cost", cost=0.0),
    _corner("one round", 1),
    _corner("utilities at and below the cost", utility=[4.0, 0.1, 0.0]),
    _corner("equal utilities", utility=[2.0, 2.0, 2.0]),
    _corner("a σ told ten times too small", sigma=5.0, assumed_sigma=0.5),
    _corner("heavy tails", noise="student-t"),
    _corner(
        "Bernoulli rewards",
        utility=[0.9, 0.5, 0.2],
        reward="per-play",
        noise="bernoulli",
        sigma=None,
    ),
    _corner("a demand that changes", demand={"every": 20, "plays": [11, 4, 0]}),
    _corner("curves", capacity=None, utility=None, curves={"a": {1: 4, 4: 8, 8: 5}, "b": {2: 3}}),
)


class _RecordingPolicy(Policy):
    """Plays a policy to the horizon whatever it promises, and keeps all that it said."""

    def __init__(self, policy: Policy, problem: Problem) -> None:
        self.problem, self._policy, self.grouped = problem, policy, policy.grouped
        self.promises: list[bool] = []
        self.actions: list[list[int]] = []
        self.bounds: list[Any] = []

    def select(self) -> Any:
        self.promises.append(self._policy.settled)
        self._selected = self._policy.select()
        return self._selected

    def update(self, action: Any, reward: Any) -> None:
        self.actions.append(np.asarray(self._selected, np.int64).tolist())  # demand may cut it
        self._policy.update(action, reward)
        self.bounds.append(copy.deepcopy(self._policy.capacity_bounds()))

    def observe(self, info: Mapping[str, Any]) -> None:
        self._policy.observe(info)

    def diagnostics(self) -> Mapping[str, float]:
        return self._policy.diagnostics()


def _recorded(make: Maker, corner: Corner, seed: int) -> list[_RecordingPolicy]:
    """Play a trial. Gives its policy, or each of its players."""
    seen: list[_RecordingPolicy] = []

    def recording(problem: Problem, rng: np.random.Generator) -> Policy:
        seen.append(_RecordingPolicy(make(problem, rng), problem))
        return seen[-1]

    recording.func = getattr(make, "func", None)  # type: ignore[attr-defined]
    with running(Mode.CHECKED):
        run_trial(recording, corner.worlds, corner.horizon, seed, rounds=_MOST_ROUNDS)
    return seen


def _broken_promise(seen: _RecordingPolicy) -> str | None:
    first = next((t for t, settled in enumerate(seen.promises) if settled), len(seen.actions))
    for t, action in enumerate(seen.actions[first:], first):
        if action != seen.actions[first]:
            return (
                f"it was settled in round {first + 1} and played {seen.actions[first]}, but in "
                f"round {t + 1} it plays {action}. Set `settled` only once select() can never "
                "change, or the regret will be wrong"
            )
    return None


def _malformed_bounds(seen: _RecordingPolicy) -> str | None:
    advice = "Return two arrays of whole numbers with 0 ≤ lower ≤ upper, or None"
    for t, bounds in ((t, b) for t, b in enumerate(seen.bounds, 1) if b is not None):
        try:
            lower, upper = checked_bounds(bounds, seen.problem.arms)
        except PolicyError as error:
            return f"round {t}: {error}. {advice}"
        for arm in np.flatnonzero((lower < 0) | (lower > upper)):
            return f"round {t}: arm {arm} has the bounds {lower[arm]} and {upper[arm]}. {advice}"
    return None


def _other_randomness(repeats: list[list[_RecordingPolicy]], state_before: object) -> str | None:
    if len({repr([seen.actions for seen in players]) for players in repeats}) > 1:
        cause = "two trials with one seed played different actions"
    elif state_before != global_random_state():
        cause = "it drew from, or seeded, a global random generator"
    else:
        return None
    return (
        f"{cause}. Draw only from self.rng, not from `random`, `np.random` or a generator of "
        "your own, and keep no state in the class or the module"
    )


def _corners(params: Mapping[str, Any]) -> Iterator[Corner]:
    """The corners, and one for each list among the parameters, which may give a value an arm."""
    yield from CORNERS
    for arms in {len(value) for value in params.values() if isinstance(value, list | tuple)} - {0}:
        instance = Instance(capacity=[3] * arms, utility=[2.0] * arms, plays=10**5, sigma=0.5)
        yield Corner(
            "as many arms as a parameter lists", partial(lambda same, seed: same, instance), 50
        )


class _Result(NamedTuple):
    """What came of one corner. `timing` has its arms and the seconds of a round, if it played."""

    faults: dict[str, str]
    timing: tuple[int, float] | None
    declined: str


def _result(policy: type[Policy], params: Mapping[str, Any], corner: Corner) -> _Result:
    problems: list[Problem] = []

    def make(problem: Problem, rng: np.random.Generator) -> Policy:
        problems.append(problem)
        made: Policy = maker(POLICY, policy, copy.deepcopy(params))(problem, rng)
        return made

    make.func = policy  # type: ignore[attr-defined]
    # Away from any state that seeding would restore.
    np.random.random()
    random.random()
    state = global_random_state()
    faults: dict[str, str | None] = {}
    timing, declined = None, ""
    try:
        first, again, other, last = [_recorded(make, corner, seed) for seed in (0, 0, 1, 0)]
        faults["seed"] = _other_randomness([first, again, last], state)
        faults["bounds"] = next(filter(None, map(_malformed_bounds, first + other)), None)
        faults["settled"] = next(filter(None, map(_broken_promise, first + other)), None)
        rounds, seconds = len(first[0].actions), 0.0
        if not faults["bounds"]:
            seconds = run_trial(make, corner.worlds, corner.horizon, 0, rounds=rounds).seconds
        timing = problems[0].arms, seconds / rounds
    except NotApplicable as reason:
        declined = str(reason)
    except (Exception, SystemExit) as error:
        faults["actions"] = (
            f"{described(error, policy)}\nMake it play this case, or raise "
            "capbench.NotApplicable in the constructor to skip such problems"
        )
    where = f"with {corner.name} ({problems[0]})" if problems else f"with {corner.name}"
    found = {check: f"{where}, {fault}" for check, fault in faults.items() if fault}
    return _Result(found, timing, declined)


def _examined(
    policy: type[Policy], params: Mapping[str, Any], corners: list[Corner]
) -> list[Finding]:
    results = [_result(policy, params, corner) for corner in corners]
    # Of each check, the fault on the first corner that has one.
    faults = {check: text for each in results[::-1] for check, text in each.faults.items()}
    timings = [each.timing for each in results if each.timing]
    if not timings:
        declined = (
            f"it declined every instance ({results[-1].declined}). Raise NotApplicable only where "
            "it cannot play, or name its own world with --environment or --scenario"
        )
        return [Finding("actions", False, faults.get("actions", declined))]
    arms, seconds = max(timings, key=lambda timing: timing[0])
    rest = ", and it declines the rest" if len(timings) < len(corners) else ""
    kind = "corner instances" if corners[0] is CORNERS[0] else "settings"
    passes = {
        "actions": f"legal on {len(timings)} of {len(corners)} {kind}{rest}",
        "seed": "the same seed gives the same actions",
        "bounds": "well formed wherever it reports any",
        "settled": "its action never changed once it was settled",
        "time": f"{seconds * 1e6:,.1f} µs a round with K = {arms}",
    }
    return [Finding(name, name not in faults, faults.get(name, ok)) for name, ok in passes.items()]


def findings(
    policy: str | type[Policy], params: Mapping[str, Any] | None, environment: Any, scenario: Any
) -> list[Finding]:
    """The verdict of every check. The caller's global random generators are left as they were."""
    if environment is not None and scenario is not None:
        raise InputError("give an environment or a scenario, not both")
    with ExitStack() as stack:
        found, given = stack.enter_context(opened(POLICY, policy, params))
        stack.enter_context(random_state_kept())
        given = signature(POLICY, found).checked(given)
        if found.grouped is True and environment is None and scenario is None:
            environment = "priorities"  # the corners have no groups
        corners = list(_corners(given))
        if environment is not None:
            worlds = stack.enter_context(opened_worlds(environment, _ROUNDS))
            corners = [Corner(f"the environment {environment}", worlds, _ROUNDS)]
        elif scenario is not None:
            corners = [
                Corner(f"the setting {setting.name}", partial(world_of, setting), setting.horizon)
                for each in load_all([scenario], Overrides(no_policies=True))
                for setting in each.settings
            ]
        return _examined(found, given, corners)


def check_policy(
    policy: str | type[Policy],
    *,
    params: Mapping[str, Any] | None = None,
    environment: Any = None,
    scenario: Any = None,
) -> None:
    """Check a policy as ``capbench check-policy`` does; made to be called from a test.

    It must play legally on corner instances, give the same actions for the same seed, report
    well-formed bounds, and keep its action once it is settled. With an `environment` or a
    `scenario`, it plays those in place of the corners.

    Raises:
        PolicyError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    insist(findings(policy, params, environment, scenario), PolicyError)
