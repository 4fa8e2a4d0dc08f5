"""The compiled functions of a policy or an environment, and the checks of their form."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from capbench.compiling.jit import Jitted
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
    """Refuse a kernel that is not ours, has other parameters, or rebinds one that it must fill."""
    if not isinstance(kernel, Jitted):
        raise PluginError(
            f"{title} must be under @capbench.jit. Numba's own decorators check no index"
        )
    parameter_names = list(inspect.signature(kernel).parameters)
    if len(parameter_names) != len(form.parameters):
        raise PluginError(f"{title} must take ({', '.join(form.parameters)})")
    for output in form.outputs:
        name = parameter_names[form.parameters.index(output)]
        line = where_rebound(kernel.py_func, name)
        if line:
            raise PluginError(
                f"{title} assigns to the name `{name}`, which leaves the array that capbench reads "
                f"as it was. Write `{name}[:] = ...` to fill it, or use another name\n{line}"
            )
