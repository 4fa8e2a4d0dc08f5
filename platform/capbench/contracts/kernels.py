"""The compiled functions of a policy or an environment, and the entry points that call them."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from capbench.compiling.binding import Program
from capbench.compiling.jit import Jitted, jit
from capbench.contracts.rebinding import where_rebound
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


class _Form(NamedTuple):
    """The parameters of one kind of kernel, and those among them that we read afterwards."""

    parameters: tuple[str, ...]
    outputs: tuple[str, ...] = ()


_FORMS = {
    "select": _Form(("state", "action"), outputs=("action",)),
    "update": _Form(("state", "action", "reward")),
    "observe": _Form(("state", "info")),
    "bounds": _Form(("state", "lower", "upper"), outputs=("lower", "upper")),
    "step": _Form(("state", "action", "reward"), outputs=("action", "reward")),
    "skip": _Form(("state", "rounds")),
}


@cache
def check_kernels(kernels: Kernels, owner: str, needed: tuple[str, ...]) -> None:
    """Refuse the kernels of the class `owner` if one is wrong, or a `needed` one is missing."""
    for role, form in _FORMS.items():
        kernel = getattr(kernels, role)
        if kernel is not None:
            _check_kernel(kernel, f"the kernel {role} of {owner}", form)
        elif role in needed:
            wanted = ", ".join(f"{name}=..." for name in needed)
            raise PluginError(f"{owner} needs `kernels = capbench.Kernels({wanted})`")


def _check_kernel(kernel: object, title: str, form: _Form) -> None:
    if not isinstance(kernel, Jitted):
        raise PluginError(
            f"{title} must be under @capbench.jit. Numba's own decorators check no index"
        )
    its_names = list(inspect.signature(kernel).parameters)
    if len(its_names) != len(form.parameters):
        raise PluginError(f"{title} must take ({', '.join(form.parameters)})")
    for output in form.outputs:
        name = its_names[form.parameters.index(output)]
        line = where_rebound(kernel.py_func, name)
        if line:
            raise PluginError(
                f"{title} assigns to the name `{name}`, which leaves the array that capbench reads "
                f"as it was. Write `{name}[:] = ...` to fill it, or use another name\n{line}"
            )


SELECT, UPDATE, BOUNDS = range(3)  # a policy's tasks
STEP, SKIP = range(2)  # an environment's
VALUE, BEST_VALUE, REGRET = range(3)  # places in what a step gives


@jit(fast=True)
def _nothing(*arguments: Any) -> int:
    return 0


@cache
def policy_program(kernels: Kernels) -> Program:
    """Return the program for the tuple (state, action, reward, lower, upper)."""
    from capbench.compiling.answers import is_true

    select = kernels.select
    update = kernels.update
    bounds = kernels.bounds or _nothing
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
    """Return the program for (state, info). It is apart, as each world has its own type of info."""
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
    """Return the program for (state, action, reward, what a step gives, most rounds to skip)."""
    from capbench.compiling.answers import values_of

    step = kernels.step
    skip = kernels.skip or _nothing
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
