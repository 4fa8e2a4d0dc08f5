"""The compiled functions of a policy or an environment, and the entry points that call them."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from capbench.compiling.binding import Program
from capbench.compiling.jit import Jitted, jit
from capbench.errors import PluginError

Kernel = Callable[..., Any] | None


class Kernels(NamedTuple):
    """The functions of a `CompiledPolicy` or a `CompiledEnvironment`, each under `capbench.jit`.

    Attributes:
        select: ``(state, action)`` fills the action, which is zeros. If it returns True, that
            action is played for good, and no kernel is called again.
        update: ``(state, action, reward)`` learns from a round.
        observe: ``(state, info)`` hears the world before `select`. `info` is a named tuple.
        bounds: ``(state, lower, upper)`` fills in the bounds on each arm's capacity.
        takes_nan: whether a live system may give NaN as the reward of an unmeasured arm.
        step: ``(state, action, reward)`` fills the reward, and returns ``(value, best_value)``.
            The best value is NaN if it is not known.
        skip: ``(state, rounds)`` passes over up to that many rounds in which the last action would
            keep its value, and returns how many. Then settled policies cost almost nothing.
    """

    select: Kernel = None
    update: Kernel = None
    observe: Kernel = None
    bounds: Kernel = None
    takes_nan: bool = False
    step: Kernel = None
    skip: Kernel = None


_ARGUMENTS = {
    "select": ("state", "action"),
    "update": ("state", "action", "reward"),
    "observe": ("state", "info"),
    "bounds": ("state", "lower", "upper"),
    "step": ("state", "action", "reward"),
    "skip": ("state", "rounds"),
}


def kernels_of(plugin: type, needed: tuple[str, ...]) -> Kernels:
    """A class's own, or its nearest base's. An attribute of that name may be something else."""
    for base in plugin.__mro__:
        if isinstance(kernels := vars(base).get("kernels"), Kernels):
            return _checked(kernels, plugin, needed)
    return _checked(Kernels(), plugin, needed)


@cache
def _checked(kernels: Kernels, plugin: type, needed: tuple[str, ...]) -> Kernels:
    for name, arguments in _ARGUMENTS.items():
        kernel = getattr(kernels, name)
        if kernel is None and name in needed:
            wanted = ", ".join(f"{each}=..." for each in needed)
            raise PluginError(f"{plugin.__name__} needs `kernels = capbench.Kernels({wanted})`")
        if kernel is not None and not isinstance(kernel, Jitted):
            raise PluginError(
                f"the kernel {name} of {plugin.__name__} must be under @capbench.jit. "
                "Numba's own decorators check no index"
            )
        if kernel is not None and len(inspect.signature(kernel).parameters) != len(arguments):
            raise PluginError(
                f"the kernel {name} of {plugin.__name__} must take ({', '.join(arguments)})"
            )
    return kernels


SELECT, UPDATE, BOUNDS = range(3)  # a policy's tasks
STEP, SKIP = range(2)  # an environment's
VALUE, BEST_VALUE, REGRET = range(3)  # places in what a step gives


@jit(fast=True)
def _nothing(*arguments: Any) -> int:
    return 0


@cache
def policy_program(kernels: Kernels) -> Program:
    """For the tuple (state, action, reward, lower, upper)."""
    from capbench.compiling.answers import is_true

    select, update, bounds = kernels.select, kernels.update, kernels.bounds or _nothing
    assert select is not None and update is not None

    @jit(fast=True)
    def entry(task: int, given: Any) -> int:
        state, action, reward, lower, upper = given
        if task == SELECT:
            for place in range(action.size):
                action.flat[place] = 0
            return 1 if is_true(select(state, action)) else 0
        if task == UPDATE:
            update(state, action, reward)
        else:
            bounds(state, lower, upper)
        return 0

    return Program(entry, select, update, bounds)


@cache
def observing_program(kernels: Kernels) -> Program:
    """For the tuple (state, info). It is apart, since each world has its own type of info."""
    from capbench.compiling.answers import numbers_in

    observe = kernels.observe
    assert observe is not None

    @jit(fast=True)
    def entry(task: int, given: Any) -> int:
        observe(given[0], numbers_in(given[1]))
        return 0

    return Program(entry, observe, kernels.select, kernels.update, kernels.bounds)


@cache
def environment_program(kernels: Kernels) -> Program:
    """For the tuple (state, action, reward, what a step gives, the most rounds to skip)."""
    from capbench.compiling.answers import values_of

    step, skip = kernels.step, kernels.skip or _nothing
    assert step is not None

    @jit(fast=True)
    def entry(task: int, given: Any) -> int:
        state, action, reward, values, most = given
        if task == SKIP:
            return int(skip(state, most[0]))
        for place in range(reward.size):
            reward.flat[place] = 0.0
        values[VALUE], values[BEST_VALUE], values[REGRET] = values_of(step(state, action, reward))
        return 0

    return Program(entry, step, skip)
