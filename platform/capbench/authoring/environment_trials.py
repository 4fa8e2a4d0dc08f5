"""Playing an environment under test in several ways, and recording what comes of each."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from capbench.authoring.generator_marks import generator_marks
from capbench.common import limits
from capbench.common.values import Floats, Ints
from capbench.compiling.jit import Mode, running
from capbench.contracts.policy import Policy, Problem
from capbench.errors import IllegalAction
from capbench.plugins.kinds import ENVIRONMENT
from capbench.plugins.parameters import maker
from capbench.simulation.failures import described
from capbench.simulation.simulator import World, run_trial, worlds_of


def _even_split(arms: int, plays: int, rng: np.random.Generator) -> ArrayLike:
    return (plays + np.arange(arms)[::-1]) // arms


def _no_plays(arms: int, plays: int, rng: np.random.Generator) -> ArrayLike:
    return [0] * arms


def _all_on_one_arm(arms: int, plays: int, rng: np.random.Generator) -> ArrayLike:
    return [plays] + [0] * (arms - 1)


def _all_at_random(arms: int, plays: int, rng: np.random.Generator) -> ArrayLike:
    return rng.multinomial(plays, [1 / arms] * arms)


def _random_action(arms: int, plays: int, rng: np.random.Generator) -> ArrayLike:
    used_plays = rng.integers(plays + 1)
    shares = rng.dirichlet(np.ones(arms))
    return rng.multinomial(used_plays, shares)


class Way(NamedTuple):
    """A way to play.

    Attributes:
        choose_row: gives one row of an action, from the number of arms and that row's plays.
    """

    name: str
    choose_row: Callable[[int, int, np.random.Generator], ArrayLike]


WAYS = (
    Way("an even split", _even_split),
    Way("no plays", _no_plays),
    Way("all plays on one arm", _all_on_one_arm),
    Way("all plays at random", _all_at_random),
    Way("random actions", _random_action),
)


class _Player(Policy):
    """A policy that plays in one way, and adds all that it sees to a list."""

    def __init__(
        self, way: Way, seen: list[str | bytes], problem: Problem, rng: np.random.Generator
    ) -> None:
        super().__init__(problem, rng)
        self.grouped = problem.groups is not None
        self._way = way
        self._seen = seen
        seen.append(repr(problem))

    def select(self) -> ArrayLike:
        groups = self.problem.groups or [self.problem.plays]
        rows = [self._way.choose_row(self.problem.arms, plays, self.rng) for plays in groups]
        return np.array(rows).reshape(self.problem.shape)

    def observe(self, info: Mapping[str, Any]) -> None:
        with np.printoptions(floatmode="unique", threshold=limits.ARMS):
            self._seen.append(repr(info))

    def update(self, action: Ints, reward: Floats) -> None:
        self._seen.append(reward.tobytes())


class Subject(NamedTuple):
    """The environment under test: its class or function, and what that is called with."""

    environment: Callable[..., object]
    params: Mapping[str, object]
    horizon: int


class Recording:
    """One trial that is played in one way, and all that came of it.

    Attributes:
        world, given_rng: what the environment made, and the generator that it was given.
        measures: those of the trial, but for its time.
        seen: the problem, and each info and reward that the policy was handed.
        marks_when_made, marks_at_start, marks_at_end: those of the global generators after the
            environment's constructor, before the first round and after the last.
    """

    def __init__(self, subject: Subject, seed: int, way: Way) -> None:
        self._subject = subject
        self._way = way
        self.seen: list[str | bytes] = []
        worlds = worlds_of(subject.environment, self._make_world, subject.horizon)
        self.trial = run_trial(self._make_player, worlds, subject.horizon, seed)
        self.marks_at_end = generator_marks()
        self.measures = {**self.trial.measures, "seconds": 0}

    def is_same_trial(self, other: "Recording") -> bool:
        """Tell whether both have the same measures, and their policies saw the same."""
        return self.measures == other.measures and self.seen == other.seen

    def _make_world(self, rng: np.random.Generator, horizon: int) -> World:
        make = maker(ENVIRONMENT, self._subject.environment, copy.deepcopy(self._subject.params))
        self.given_rng = rng
        world: World = make(rng, horizon)
        self.world = world
        self.marks_when_made = generator_marks()
        return world

    def _make_player(self, problem: Problem, rng: np.random.Generator) -> Policy:
        self.marks_at_start = generator_marks()
        return _Player(self._way, self.seen, problem, rng)


class CannotPlay(Exception):
    """The environment failed a trial or refused them all, so no other rule can be checked."""


class Trials:
    """Plays the environment under test.

    Attributes:
        last_refusal: the reason that the environment gave for the last action that it forbade.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.last_refusal = ""

    def play(self, seed: int, way: Way) -> Recording | None:
        """Play one trial. Return None if the environment's own rules forbid that way."""
        try:
            return Recording(self.subject, seed, way)
        except IllegalAction as refusal:
            self.last_refusal = str(refusal)
            return None
        except (Exception, SystemExit) as error:
            raise CannotPlay(f"with {way.name}, {described(error, None)}") from error

    def play_every_way(self, seed: int) -> dict[Way, Recording]:
        """Return a trial for each way that the environment allows, with every index checked."""
        by_way = {}
        with running(Mode.CHECKED):
            for way in WAYS:
                recording = self.play(seed, way)
                if recording is not None:
                    by_way[way] = recording
        return by_way
