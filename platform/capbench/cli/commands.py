"""How a function becomes a command."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, TypeVar

import typer
from typer.core import TyperCommand

from capbench.errors import InputError

F = TypeVar("F", bound=Callable[..., None])

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def command(function: F, group: typer.Typer = app, name: str = "") -> F:
    """Add a command. A parameter whose type is a dataclass stands for all the flags in that."""
    own = inspect.signature(function).parameters.values()
    shared: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    every = [p for p in own if p.name not in shared]
    every += (p for flags in shared.values() for p in inspect.signature(flags).parameters.values())

    @wraps(function)
    def call(**given: Any) -> None:
        for parameter, flags in shared.items():
            given[parameter] = flags(**{each.name: given.pop(each.name) for each in fields(flags)})
        function(**given)

    call.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in every}
    group.command(name or None, cls=_StrictCommand)(call)
    return function


class _StrictCommand(TyperCommand):
    """Refuses one flag with two values, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = {
            word: parameter
            for parameter in self.params
            for word in (*parameter.opts, *parameter.secondary_opts)
            if word.startswith("-")
        }
        given: dict[str | None, object] = {}
        words = iter(args[: args.index("--")] if "--" in args else args)
        for word in words:
            flag, joined, rest = word.partition("=")
            if not word.startswith("--"):
                flag, joined, rest = word[:2], word[2:], word[2:]
            if (parameter := flags.get(flag)) is None:
                continue
            value: object = flag in parameter.opts
            if not getattr(parameter, "is_flag", False):
                value = rest if joined else next(words, None)
            if not parameter.multiple and given.setdefault(parameter.name, value) != value:
                raise InputError(f"{flag} is given twice, with different values. Give it once")
        return super().parse_args(ctx, args)
