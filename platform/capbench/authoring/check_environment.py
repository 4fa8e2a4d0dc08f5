"""Checking that an environment keeps its contract: one function for each rule."""

import copy
import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capbench.api.opening import opened
from capbench.authoring.comparison.comparer import Comparer, summary
from capbench.authoring.findings import (
    Finding,
    fixed_seed_fault,
    generator_marks,
    insist,
    verdicts,
)
from capbench.common import limits
from capbench.common.values import Floats, Ints, whole
from capbench.compiling.jit import Mode, running
from capbench.contracts.compiled_environment import CompiledEnvironment
from capbench.contracts.environment import Environment
from capbench.contracts.kernel_owner import intercepting
from capbench.contracts.policy import Policy, Problem
from capbench.errors import IllegalAction, PluginError
from capbench.plugins.kinds import ENVIRONMENT
from capbench.plugins.parameters import maker
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.simulation.failures import described
from capbench.simulation.simulator import World, run_trial, worlds_of
from capbench.worlds.instance import Instance

_Way = Callable[[int, int, np.random.Generator], Any]
"""A way to play. It gives one row of an action, from the number of arms and that row's plays."""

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

    def __init__(
        self, way: _Way, seen: list[str | bytes], problem: Problem, rng: np.random.Generator
    ) -> None:
        super().__init__(problem, rng)
        self.grouped = problem.groups is not None
        self._way = way
        self._seen = seen
        seen.append(repr(problem))

    def select(self) -> ArrayLike:
        groups = self.problem.groups or [self.problem.plays]
        rows: list[Any] = [self._way(self.problem.arms, plays, self.rng) for plays in groups]
        return np.array(rows).reshape(self.problem.shape)

    def observe(self, info: Mapping[str, Any]) -> None:
        with np.printoptions(floatmode="unique", threshold=limits.ARMS):
            self._seen.append(repr(info))

    def update(self, action: Ints, reward: Floats) -> None:
        self._seen.append(reward.tobytes())


class _Recording:
    """One trial that is played in one way, and all that came of it.

    Attributes:
        story: its measures, and all that its policy saw.
        marks_when_made, marks_at_start, marks_at_end: those of the global generators after the
            environment's constructor, before the first round and after the last.
    """

    def __init__(
        self, environment: Any, params: Mapping[str, Any], horizon: int, seed: int, way: str
    ) -> None:
        seen: list[str | bytes] = []

        def make_world(rng: np.random.Generator, horizon: int) -> World:
            self.given_rng = rng
            world: World = maker(ENVIRONMENT, environment, copy.deepcopy(params))(rng, horizon)
            self.world = world
            self.marks_when_made = generator_marks()
            return world

        def make_player(problem: Problem, rng: np.random.Generator) -> Policy:
            self.marks_at_start = generator_marks()
            return _Player(_WAYS[way], seen, problem, rng)

        worlds = worlds_of(environment, make_world, horizon)
        self.trial = run_trial(make_player, worlds, horizon, seed)
        self.marks_at_end = generator_marks()
        self.story = {**self.trial.measures, "seconds": 0}, seen

    @property
    def generator_states(self) -> str:
        """The state of each generator that the environment was given, or keeps."""
        return repr(list(_generator_states([self.given_rng, self.world], set())))


def _generator_states(value: object, visited: set[int]) -> Iterator[object]:
    """Yield the state of every generator in a value, its items and its attributes."""
    if id(value) in visited or isinstance(value, type | ModuleType):
        return
    visited.add(id(value))
    parts: Iterable[object] = ()
    if isinstance(value, np.random.Generator):
        yield value.bit_generator.state
    elif isinstance(value, np.random.RandomState | random.Random):
        yield pickle.dumps(value)
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.values()
    else:
        parts = getattr(value, "__dict__", {}).values()
    for part in parts:
        yield from _generator_states(part, visited)


def _unrepeatable(first: _Recording, again: _Recording) -> str | None:
    if first.story == again.story:
        return None
    return (
        "two trials with one seed and the same actions differed. "
        "Draw only from the `rng` that it gets, and keep no state in the module"
    )


def _same_for_all_seeds(one_seed: _Recording, other_seed: _Recording) -> str | None:
    """A world without chance may be the same for all seeds, but not one that draws."""
    private_generators = list(_generator_states(one_seed.world, {id(one_seed.given_rng)}))
    if one_seed.story != other_seed.story or not private_generators:
        return fixed_seed_fault(one_seed.marks_when_made, other_seed.marks_when_made)
    return (
        "seeds 0 and 1 gave the same trial, so all seeds would count as repeats that they are not. "
        "Draw from the `rng` that it gets, and not from a generator with a seed of its own"
    )


def _noise_from_global_generator(recordings: Iterable[_Recording]) -> str | None:
    for recording in recordings:
        for name, mark in recording.marks_at_start.items():
            if mark != recording.marks_at_end[name]:
                return (
                    f"its rounds draw from the global random generator {name}. A policy that does "
                    "so too would shift the noise, and its trials would fail. "
                    "Draw only from the `rng` that it gets"
                )
    return None


def _noise_by_action(by_way: Mapping[str, _Recording]) -> str | None:
    first_way, *other_ways = by_way
    for way in other_ways:
        if by_way[way].generator_states != by_way[first_way].generator_states:
            return (
                f"it drew other random numbers for {way} than for {first_way}, so policies would "
                "meet different noise and paired tests would lose their power. Draw for every arm "
                "in every round, played or not, before looking at the action"
            )
    return None


class _CannotPlay(Exception):
    """The environment failed a trial or refused them all, so no other rule can be checked."""


class _Trials:
    """Plays the environment under test."""

    def __init__(self, environment: Any, params: Mapping[str, Any], horizon: int) -> None:
        self.last_refusal = ""
        self.comparers: list[Comparer] = []
        self._environment = environment
        self._params = params
        self._horizon = horizon

    def play(self, seed: int, way: str) -> _Recording | None:
        """Play one trial. It is None if the environment's own rules forbid that way."""
        try:
            return _Recording(self._environment, self._params, self._horizon, seed, way)
        except IllegalAction as refusal:
            self.last_refusal = str(refusal)
            return None
        except (Exception, SystemExit) as error:
            raise _CannotPlay(f"with {way}, {described(error, None)}") from error

    def compare_kernels(self) -> None:
        """Play each way once more, with the calls of its kernels compared."""
        for way in _WAYS:
            self.comparers.append(Comparer())
            with running(Mode.CHECKED), intercepting(Environment, self.comparers[-1]):
                recording = self.play(0, way)
            if recording and not isinstance(recording.world, CompiledEnvironment):
                self.comparers.clear()
                return

    def kernels_finding(self) -> list[Finding]:
        """Return the verdict of `compare_kernels`, or none if no kernel was called."""
        for way, comparer in zip(_WAYS, self.comparers, strict=False):
            if comparer.difference:
                return [Finding("kernels", False, f"with {way}, {comparer.difference}")]
        comparison = summary(self.comparers)
        return [Finding("kernels", True, comparison)] if comparison else []

    def play_every_way(self, seed: int) -> dict[str, _Recording]:
        """Return a trial for each way that it allows, played with every index checked."""
        with running(Mode.CHECKED):
            by_way = {way: self.play(seed, way) for way in _WAYS}
        return {way: recording for way, recording in by_way.items() if recording}


def _speed(recording: _Recording, horizon: int) -> str:
    if isinstance(recording.world, Instance):
        return "it gives an Instance, which runs in the compiled loop"
    seconds_per_round = recording.trial.seconds / horizon
    return f"{seconds_per_round * 1e6:,.0f} µs a round with K = {recording.world.problem.arms}"


def _apply_rules(trials: _Trials, horizon: int) -> list[Finding]:
    trials.compare_kernels()  # This comes first, since a difference may be why a step is refused.
    seed_0 = trials.play_every_way(seed=0)
    seed_1 = trials.play_every_way(seed=1)
    legal_ways = [way for way in seed_0 if way in seed_1]
    if not legal_ways:
        raise _CannotPlay(f"it refused every way to play that we try: {trials.last_refusal}")
    again = trials.play(0, legal_ways[-1])
    if again is None:
        raise _CannotPlay(f"it refused a trial that it had allowed before: {trials.last_refusal}")

    faults: dict[str, str | None] = {}
    faults["seed"] = _unrepeatable(seed_0[legal_ways[-1]], again) or _same_for_all_seeds(
        seed_0[legal_ways[0]], seed_1[legal_ways[0]]
    )
    if not faults["seed"]:  # Else the noise differs anyway.
        faults["noise"] = (
            _noise_from_global_generator([*seed_0.values(), *seed_1.values()])
            or _noise_by_action(seed_0)
            or _noise_by_action(seed_1)
        )
    passes = {
        "steps": "the right shapes, finite, and never above the best value",
        "seed": "the same seed gives the same world",
        "noise": "policies that act differently meet the same noise",
        "time": _speed(again, horizon),
    }
    return verdicts(passes, {check: fault for check, fault in faults.items() if fault})


def findings(environment: Any, params: Mapping[str, Any] | None, horizon: int) -> list[Finding]:
    """Return the verdict of every check, and leave the global random generators as they were."""
    horizon = whole("horizon", horizon, 1, limits.HORIZON)
    with random_state_kept(), opened(ENVIRONMENT, environment, params) as (plugin, given):
        maker(ENVIRONMENT, plugin, given)  # A bad parameter is the caller's mistake, not a finding.
        trials = _Trials(plugin, given, horizon)
        try:
            by_rule = _apply_rules(trials, horizon)
        except _CannotPlay as failure:
            by_rule = [Finding("steps", False, str(failure))]
        return by_rule + trials.kernels_finding()


def check_environment(
    environment: str | Callable[..., Any],
    *,
    params: Mapping[str, Any] | None = None,
    horizon: int = 1000,
) -> None:
    """Check an environment as ``capbench check-environment`` does; made to be called from a test.

    Its steps must have the right shapes and finite values, a seed must fix its world, and policies
    that act differently must meet the same noise. Its kernel `step`, if it has one, must do the
    same compiled and as plain Python.

    Raises:
        PluginError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    insist(findings(environment, params, horizon), PluginError)
