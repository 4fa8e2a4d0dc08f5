"""How a function becomes a command."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import wraps
from itertools import takewhile
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand

from capbench.errors import InputError

Function = TypeVar("Function", bound=Callable[..., None])

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(function: Function, group: typer.Typer = app, name: str = "") -> Function:
    """Add a command. A parameter whose type is a dataclass stands for all the flags in that."""
    plain_parameters = []
    flag_sets = {}  # the dataclass of each other parameter, by its name
    for parameter in inspect.signature(function).parameters.values():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            flag_sets[parameter.name] = parameter.annotation
        else:
            plain_parameters.append(parameter)

    @wraps(function)
    def call(**arguments: object) -> None:
        for parameter_name, flag_set in flag_sets.items():
            values = {flag.name: arguments.pop(flag.name) for flag in fields(flag_set)}
            arguments[parameter_name] = flag_set(**values)
        function(**arguments)

    # Typer makes the command's flags from this signature.
    parameters = list(plain_parameters)
    for flag_set in flag_sets.values():
        parameters += inspect.signature(flag_set).parameters.values()
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    group.command(name or None, cls=_StrictCommand)(call)
    return function


class _StrictCommand(TyperCommand):
    """A command that refuses one flag with two values, where Typer would keep the last.

    Typer keeps the types of its contexts and parameters private, so they are `Any` here.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        first_values: dict[str | None, object] = {}
        for flag, parameter, value in self._flags_in(args):
            first_value = first_values.setdefault(parameter.name, value)
            if value != first_value and not parameter.multiple:
                raise InputError(f"{flag} is given twice, with different values. Give it once")
        return super().parse_args(ctx, args)

    def _flags_in(self, arguments: list[str]) -> Iterator[tuple[str, Any, object]]:
        """Give each flag as it is spelled, with its parameter and its value."""
        parameters = {}
        for parameter in self.params:
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                if spelling.startswith("-"):
                    parameters[spelling] = parameter
        words = takewhile(lambda word: word != "--", arguments)
        for word in words:
            flag, attached_value = _split(word)
            if flag not in parameters:
                continue
            parameter = parameters[flag]
            if getattr(parameter, "is_flag", False):
                is_switched_on = flag in parameter.opts  # `--no-browser` is in `secondary_opts`.
                yield flag, parameter, is_switched_on
            elif attached_value is not None:
                yield flag, parameter, attached_value
            else:
                yield flag, parameter, next(words, None)


def _split(word: str) -> tuple[str, str | None]:
    """Split `--seeds=3` or `-ofile` into the flag and its value, which a bare flag lacks."""
    if not word.startswith("--"):
        return word[:2], word[2:] or None
    flag, equals_sign, value = word.partition("=")
    return flag, value if equals_sign else None
