"""The compiled entry points that call a plugin's kernels. Each takes a task and its arguments."""

from functools import cache
from typing import Any

from capbench.compiling.binding import Program
from capbench.compiling.jit import jit
from capbench.contracts.kernels import Kernels

# The tasks of a policy's program. They are plain numbers, since they pass through machine code.
SELECT = 0
UPDATE = 1
BOUNDS = 2

# The tasks of an environment's program.
STEP = 0
SKIP = 1

# The indexes of the array in which an environment's program leaves the result of a step.
VALUE = 0
BEST_VALUE = 1
REGRET = 2


@jit(fast=True)
def _nothing(*arguments: Any) -> int:
    """Stand in for an optional kernel that a plugin lacks."""
    return 0


@cache
def policy_program(kernels: Kernels) -> Program:
    """Return the program for the tuple (state, action, reward, lower, upper)."""
    from capbench.compiling.answers import is_true

    select = kernels.select
    update = kernels.update
    bounds = kernels.bounds or _nothing
    assert select is not None
    assert update is not None

    @jit(fast=True)
    def entry(task: int, arguments: Any) -> int:
        state, action, reward, lower, upper = arguments
        if task == SELECT:
            for index in range(action.size):
                action.flat[index] = 0
            return 1 if is_true(select(state, action)) else 0
        if task == UPDATE:
            update(state, action, reward)
        else:
            bounds(state, lower, upper)
        return 0

    return Program(entry, select, update, bounds)


@cache
def observing_program(kernels: Kernels) -> Program:
    """Return the program for (state, info). It is separate, as each world has its own info."""
    from capbench.compiling.answers import numbers_in

    observe = kernels.observe
    assert observe is not None

    @jit(fast=True)
    def entry(task: int, arguments: Any) -> int:
        state, info = arguments
        observe(state, numbers_in(info))
        return 0

    return Program(entry, observe, kernels.select, kernels.update, kernels.bounds)


@cache
def environment_program(kernels: Kernels) -> Program:
    """Return the program for (state, action, reward, what a step gives, most rounds to skip)."""
    from capbench.compiling.answers import values_of

    step = kernels.step
    skip = kernels.skip or _nothing
    assert step is not None

    @jit(fast=True)
    def entry(task: int, arguments: Any) -> int:
        state, action, reward, values, most_to_skip = arguments
        if task == SKIP:
            return int(skip(state, most_to_skip[0]))
        for index in range(reward.size):
            reward.flat[index] = 0.0
        values[VALUE], values[BEST_VALUE], values[REGRET] = values_of(step(state, action, reward))
        return 0

    return Program(entry, step, skip)
