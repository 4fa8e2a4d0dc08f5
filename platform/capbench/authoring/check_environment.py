"""Checking that an environment keeps its contract: one function for each rule."""

import copy
import itertools
import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from capbench.api.direct import opened
from capbench.authoring.findings import Finding, global_random_state, insist
from capbench.common import limits
from capbench.common.values import whole
from capbench.compiling.jit import Mode, running
from capbench.contracts.policy import Policy, Problem
from capbench.errors import IllegalAction, PluginError
from capbench.plugins.kinds import ENVIRONMENT
from capbench.plugins.parameters import maker
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.simulation.failures import described
from capbench.simulation.simulator import run_trial, worlds_of
from capbench.worlds.instance import Instance

_Way = Callable[[int, int, np.random.Generator], Any]
"""Gives one row of an action, from the arms and that row's plays."""
_WAYS: dict[str, _Way] = {
    "an even split": lambda arms, plays, rng: (plays + np.arange(arms)[::-1]) // arms,
    "no plays": lambda arms, plays, rng: [0] * arms,
    "all plays on one arm": lambda arms, plays, rng: [plays] + [0] * (arms - 1),
    "all plays at random": lambda arms, plays, rng: rng.multinomial(plays, [1 / arms] * arms),
    "random actions": lambda arms, plays, rng: rng.multinomial(
        rng.integers(plays + 1), rng.dirichlet(np.ones(arms))
    ),
}


class _Player(Policy):
    """Plays in one way, and adds all that it sees to a list."""

    def __init__(self, way: _Way, seen: list[Any], problem: Problem, rng: Any) -> None:
        super().__init__(problem, rng)
        self._way, self._seen, self.grouped = way, seen, problem.groups is not None
        seen.append(repr(problem))

    def select(self) -> Any:
        problem = self.problem
        rows = [self._way(problem.arms, n, self.rng) for n in problem.groups or [problem.plays]]
        return rows if self.grouped else rows[0]

    def observe(self, info: Mapping[str, Any]) -> None:
        with np.printoptions(floatmode="unique", threshold=limits.ARMS):
            self._seen.append(repr(info))

    def update(self, action: Any, reward: Any) -> None:
        self._seen.append(reward.tobytes())


class _Recording:
    """One trial that is played in one way, and all that came of it."""

    def __init__(
        self, found: Any, params: Mapping[str, Any], horizon: int, seed: int, way: _Way
    ) -> None:
        def make(rng: np.random.Generator, horizon: int) -> Any:
            self.handed = rng
            self.world = maker(ENVIRONMENT, found, copy.deepcopy(params))(rng, horizon)
            return self.world

        seen: list[Any] = []
        self.trial = run_trial(
            partial(_Player, way, seen), worlds_of(found, make, horizon), horizon, seed
        )
        self.story = {**self.trial.measures, "seconds": 0}, seen

    @property
    def drawn(self) -> str:
        """The state of each generator that the environment was given, or keeps."""
        return repr(list(_states([self.handed, self.world], set())))


def _states(value: Any, seen: set[int]) -> Iterator[Any]:
    """The state of every generator in a value, its items and its attributes."""
    if id(value) in seen or isinstance(value, type | ModuleType):
        return
    seen.add(id(value))
    if isinstance(value, np.random.Generator):
        yield value.bit_generator.state
    elif isinstance(value, np.random.RandomState | random.Random):
        yield pickle.dumps(value)
    else:
        held = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for item in value if isinstance(value, list | tuple) else held.values():
            yield from _states(item, seen)


def _same_for_all_seeds(one: _Recording, other: _Recording) -> str | None:
    """A world without chance may be the same for all seeds, but not one that draws."""
    if one.story != other.story or not list(_states(one.world, {id(one.handed)})):
        return None
    return (
        "seeds 0 and 1 gave the same trial, so all seeds would count as repeats that they are not. "
        "Draw from the `rng` that it gets, and not from a generator with a seed of its own"
    )


def _other_randomness(first: _Recording, again: _Recording, state_before: object) -> str | None:
    if first.story != again.story:
        cause = "two trials with one seed and the same actions differed"
    elif state_before != global_random_state():
        cause = "it drew from, or seeded, a global random generator"
    else:
        return None
    return f"{cause}. Draw only from the `rng` that it gets, and keep no state in the module"


def _noise_by_action(testers: Mapping[str, _Recording]) -> str | None:
    (usual, first), *others = testers.items()
    for way, tester in others:
        if tester.drawn != first.drawn:
            return (
                f"it drew other random numbers for {way} than for {usual}, so policies would meet "
                "different noise and paired tests would lose their power. Draw for every arm in "
                "every round, played or not, before looking at the action"
            )
    return None


def _examined(found: Any, params: Mapping[str, Any], horizon: int) -> list[Finding]:
    state, by_seed = global_random_state(), {seed: dict[str, _Recording]() for seed in (0, 1)}
    name = refusal = ""
    try:
        for (seed, testers), (name, way) in itertools.product(by_seed.items(), _WAYS.items()):
            try:
                with running(Mode.CHECKED):
                    testers[name] = _Recording(found, params, horizon, seed, way)
            except IllegalAction as error:  # its rules may forbid this way
                refusal = str(error)
        if not (legal := [name for name in by_seed[0] if name in by_seed[1]]):
            return [Finding("steps", False, f"it refused every way to play that we try: {refusal}")]
        again = _Recording(found, params, horizon, 0, _WAYS[name := legal[-1]])
    except (Exception, SystemExit) as error:
        return [Finding("steps", False, f"with {name}, {described(error, None)}")]
    each = again.trial.seconds / horizon
    faults = {
        "seed": _other_randomness(by_seed[0][name], again, state)
        or _same_for_all_seeds(*(testers[legal[0]] for testers in by_seed.values()))
    }
    if not faults["seed"]:
        faults["noise"] = _noise_by_action(by_seed[0]) or _noise_by_action(by_seed[1])
    compiled = isinstance(again.world, Instance)
    passes = {
        "steps": "the right shapes, finite, and never above the best value",
        "seed": "the same seed gives the same world",
        "noise": "policies that act differently meet the same noise",
        "time": "it gives an Instance, which runs in the compiled loop"
        if compiled
        else f"{each * 1e6:,.0f} µs a round with K = {len(again.trial.arms['arm'])}",
    }
    return [Finding(n, not faults.get(n), faults.get(n) or ok) for n, ok in passes.items()]


def findings(environment: Any, params: Mapping[str, Any] | None, horizon: int) -> list[Finding]:
    """The verdict of every check. The caller's global random generators are left as they were."""
    horizon = whole("horizon", horizon, 1, limits.HORIZON)
    with opened(ENVIRONMENT, environment, params) as (found, given), random_state_kept():
        maker(ENVIRONMENT, found, given)  # a bad parameter is the caller's mistake, not a finding
        return _examined(found, given, horizon)


def check_environment(
    environment: str | Callable[..., Any],
    *,
    params: Mapping[str, Any] | None = None,
    horizon: int = 1000,
) -> None:
    """Check an environment as ``capbench check-environment`` does; made to be called from a test.

    Its steps must have the right shapes and finite values, a seed must fix its world, and policies
    that act differently must meet the same noise.

    Raises:
        PluginError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    insist(findings(environment, params, horizon), PluginError)
