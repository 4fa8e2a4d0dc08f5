"""The private protocol of the built-in policies, and the compiled loop that runs them.

A built-in is two compiled functions over a `NamedTuple` of arrays and constants:

    plan(state, action) -> bool     writes the next action over zeros; True if that action is final
    learn(state, action, reward)    takes in a round

One that follows demand has a third, `hear(state, plays)`, which may come before any `plan`.

They are called strictly in turn, `plan` first, and never again after a final action. The action
that `learn` gets may differ from the plan: in a live system the caller decides. The types of a
state's fields must not depend on the problem or the parameters.
"""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from capbench.errors import InputError
from capbench.model.arrays import Bools, Floats, Ints, Records
from capbench.model.policy import Policy
from capbench.simulation.changing import advance, keep
from capbench.simulation.kernels import Kernel, jit, subroutine
from capbench.simulation.ledger import note_bounds, play, scale_down
from capbench.simulation.pinning import Pin, Steps
from capbench.versioning import sources
from capbench.versioning.behaviour import behaviour
from capbench.versioning.snapshot import sources_as_run

__all__ = [
    "Bools",
    "CompiledPolicy",
    "Floats",
    "Ints",
    "Program",
    "Records",
    "jit",
    "scale_down",
    "subroutine",
]

GOING, SETTLED, ILLEGAL = range(3)

# Bound anew for each policy's copy of `_loop`.
plan: Callable[[Any, Ints], bool]
learn: Callable[[Any, Ints, Floats], None]
hear: Callable[[Any, int], None]


def _loop(
    book: Records,
    arms: Records,
    curves: Floats,
    marks: Records,
    changes: Records,
    demand: Ints,
    points: Floats,
    layers: Floats,
    actions: Ints,
    rewards: Floats,
    state: Any,
    lower: Ints,
    upper: Ints,
    action: Ints,
    reward: Floats,
    noise: Floats,
) -> int:
    for row in range(len(noise)):
        t = book[0]["round"]
        if t + 1 >= book[0]["due"]:
            advance(book, arms, curves, changes, demand, points, layers)
            hear(state, book[0]["available"])  # noqa: F821
        for k in range(len(action)):
            action[k] = 0
        final = plan(state, action)  # noqa: F821
        if not play(book, arms, curves, marks, action, noise, row, reward):
            return ILLEGAL
        keep(actions, rewards, t, action, reward)
        if not final:
            learn(state, action, reward)  # noqa: F821
        if len(lower):
            note_bounds(book, arms, marks, lower, upper)
        if final:
            return SETTLED
    return GOING


@jit
def _stay(*arguments: Any) -> None:
    pass


class Program:
    """A policy's two functions, ready to be called from Python and in the compiled loop."""

    def __init__(self, plan: Any, learn: Any, hear: Any = None) -> None:
        source = sources.digest(sources_as_run(sys.modules[plan.__module__]))
        key = source + behaviour((plan.py_func, learn.py_func))  # with the constants that they read
        bound = {"plan": plan, "learn": learn, "hear": hear or _stay}
        self.key, self.functions, self.hears = key, bound, hear is not None
        self.steps: Steps | None = None
        self.changing_loop = Kernel(_loop, f"{key} changing", bound)
        # Most instances never change, and need not wait for that code to compile.
        self.loop = Kernel(_loop, key, {**bound, "advance": _stay})


class CompiledPolicy(Policy):
    """A built-in. Its constructor sets `_state`, and `_bounds` to two arrays inside that state."""

    _program: ClassVar[Program]
    _state: Any
    _bounds: tuple[Ints, Ints] | None = None
    _next: Ints | None = None
    _final = False
    _declared_settled: bool | None = None
    _pin: Pin | None = None
    _takes_missing = False  # whether a reward may be NaN, for no measurement

    def _stepping(self) -> tuple[Steps, Any]:
        program = self._program
        steps = program.steps = program.steps or Steps(self._state, program.key, program.functions)
        if self._pin is None or self._pin.state is not self._state:
            self._pin = steps.pinned(self._state)
        return steps, self._pin.room

    def _planned(self) -> Ints:
        if self._next is None:
            self._next = np.zeros(self.problem.arms, np.int64)
            steps, room = self._stepping()
            self._final = bool(steps.plan.unchecked(room, self._next))
        return self._next

    @property
    def settled(self) -> bool:
        if self._declared_settled is not None:
            return self._declared_settled
        if type(self).select is not CompiledPolicy.select:
            return False  # the promise is about our `select`, not a subclass's
        self._planned()
        return self._final

    @settled.setter
    def settled(self, value: bool) -> None:
        self._declared_settled = value

    def observe(self, info: Mapping[str, Any]) -> None:
        plays = info.get("plays")
        if self._program.hears and plays is not None:
            plays = plays.tolist() if isinstance(plays, np.ndarray | np.generic) else plays
            if (
                not (isinstance(plays, int | float) and 0 <= plays <= self.problem.plays)
                or plays % 1
            ):
                raise InputError(
                    f"observe() needs whole plays from 0 to {self.problem.plays}, not {plays!r}"
                )
            steps, room = self._stepping()
            steps.hear.unchecked(room, int(plays))
            self._next = None

    def select(self) -> Ints:
        return self._planned().copy()

    def update(self, action: ArrayLike, reward: ArrayLike) -> None:
        arms, most = self.problem.arms, self.problem.plays
        given, rewards = np.asarray(action), np.array(reward, np.float64)
        if given.shape != (arms,) or rewards.shape != (arms,):
            raise InputError(
                f"update() needs {arms} plays and {arms} rewards, "
                f"not shapes {given.shape} and {rewards.shape}"
            )
        # On a few numbers, Python's own functions are several times as fast as NumPy's.
        plays, is_whole = given.tolist(), given.dtype.kind in "iu" or not (given % 1).any()
        if not (is_whole and min(plays) >= 0 and max(plays) <= most):
            raise InputError(f"update() needs whole plays from 0 to {most}, not {plays}")
        if not math.isfinite(sum(rewards.tolist())) and (
            np.isinf(rewards).any() or (np.isnan(rewards).any() and not self._takes_missing)
        ):
            raise InputError(f"update() needs finite rewards, not {rewards.tolist()}")
        self._planned()
        if not self._final:
            steps, room = self._stepping()
            steps.learn.unchecked(room, given.astype(np.int64), rewards)
            self._next = None

    def capacity_bounds(self) -> tuple[Ints, Ints] | None:
        return None if self._bounds is None else (self._bounds[0].copy(), self._bounds[1].copy())
