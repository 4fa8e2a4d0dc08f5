"""Checking that a policy keeps its contract: one function for each rule."""

import copy
import random
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from capbench.api.direct import opened
from capbench.authoring.findings import Finding, global_random_state, insist
from capbench.compiling.jit import Mode, running
from capbench.contracts.policy import Policy, Problem
from capbench.errors import NotApplicable, PolicyError
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker, signature
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.simulation.checking import checked_bounds
from capbench.simulation.failures import described
from capbench.simulation.simulator import Maker, run_trial
from capbench.worlds.instance import Instance


class Corner(NamedTuple):
    name: str
    instance: Instance
    horizon: int

    @property
    def problem(self) -> Problem:
        return self.instance.problem(self.horizon)


def _corner(name: str, horizon: int = 200, **changes: Any) -> Corner:
    usual = {"capacity": [3, 2, 4], "utility": [4.0, 2.0, 1.0], "plays": 11}
    return Corner(name, Instance(**{**usual, "cost": 0.1, "sigma": 0.5, **changes}), horizon)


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

    def __init__(self, make: Maker, corner: Corner, seed: int) -> None:
        def watched(problem: Problem, rng: np.random.Generator) -> Policy:
            self.problem, self._policy = problem, make(problem, rng)
            return self

        self.promises: list[bool] = []
        self.actions: list[list[int]] = []
        self.bounds: list[Any] = []
        self.trial = run_trial(watched, corner.instance, corner.horizon, seed)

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


def _other_randomness(repeats: list[_RecordingPolicy], state_before: object) -> str | None:
    if any(seen.actions != repeats[0].actions for seen in repeats):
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
        yield Corner("as many arms as a parameter lists", instance, 50)


def _examined(policy: type[Policy], params: Mapping[str, Any]) -> list[Finding]:
    def make(problem: Problem, rng: np.random.Generator) -> Policy:
        made: Policy = maker(POLICY, policy, copy.deepcopy(params))(problem, rng)
        return made

    corners, seconds, faults = list(_corners(params)), {}, dict[str, str]()
    for corner in corners:
        np.random.random(), random.random()  # away from any state that seeding would restore
        state, found = global_random_state(), {}
        try:
            with running(Mode.CHECKED):
                first, again, other, last = (
                    _RecordingPolicy(make, corner, s) for s in (0, 0, 1, 0)
                )
            found["seed"] = _other_randomness([first, again, last], state)
            found["bounds"] = _malformed_bounds(first) or _malformed_bounds(other)
            found["settled"] = _broken_promise(first) or _broken_promise(other)
            trial = (
                first.trial
                if found["bounds"]
                else run_trial(make, corner.instance, corner.horizon, 0)
            )
            seconds[corner.name] = corner.instance.arms, trial.seconds / corner.horizon
        except NotApplicable:
            pass
        except (Exception, SystemExit) as error:
            found["actions"] = (
                f"{described(error, policy)}\nMake it play this case, or raise "
                "capbench.NotApplicable in the constructor to skip such problems"
            )
        where = f"with {corner.name} ({corner.problem})"
        faults = {check: f"{where}, {fault}" for check, fault in found.items() if fault} | faults
    if not seconds:
        declined = "it declined every instance. Raise NotApplicable only where it cannot play"
        return [Finding("actions", False, faults.get("actions", declined))]
    arms, each = max(seconds.values(), key=lambda timed: timed[0])
    rest = ", and it declines the rest" if len(seconds) < len(corners) else ""
    passes = {
        "actions": f"legal on {len(seconds)} of {len(corners)} corner instances{rest}",
        "seed": "the same seed gives the same actions",
        "bounds": "well formed wherever it reports any",
        "settled": "its action never changed once it was settled",
        "time": f"{each * 1e6:,.1f} µs a round with K = {arms}",
    }
    return [Finding(name, name not in faults, faults.get(name, ok)) for name, ok in passes.items()]


def findings(policy: str | type[Policy], params: Mapping[str, Any] | None) -> list[Finding]:
    """The verdict of every check. The caller's global random generators are left as they were."""
    with opened(POLICY, policy, params) as (found, given), random_state_kept():
        return _examined(found, signature(POLICY, found).checked(given))


def check_policy(policy: str | type[Policy], *, params: Mapping[str, Any] | None = None) -> None:
    """Check a policy as ``capbench check-policy`` does; made to be called from a test.

    It must play legally on corner instances, give the same actions for the same seed, report
    well-formed bounds, and keep its action once it is settled.

    Raises:
        PolicyError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    insist(findings(policy, params), PolicyError)
