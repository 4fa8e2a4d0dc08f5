"""The commands that installed packages add, through the entry point group `capbench.commands`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperGroup

from capbench.cli.commands import command
from capbench.errors import CapbenchError, InputError, user_traceback

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "capbench.commands"


def _entry_points() -> "dict[str, list[EntryPoint]]":
    """Return the entry points of each name. Nothing that they point to is imported."""
    from importlib import metadata

    by_name: dict[str, list[EntryPoint]] = {}
    for point in metadata.entry_points(group=GROUP):
        by_name.setdefault(point.name, []).append(point)
    return by_name


def _function_of(name: str, points: "list[EntryPoint]") -> Callable[..., None]:
    """Import the function behind a command."""
    targets = sorted({point.value for point in points})
    if len(targets) > 1:
        raise InputError(f"the command {name!r} is taken by {' and '.join(targets)}. Remove one")
    function: Callable[..., None] = points[0].load()
    return function


class WithInstalledCommands(TyperGroup):
    """The top-level command. It looks for installed commands only when it lacks or lists one.

    So a package can neither replace one of our commands, nor slow it down or break it. Typer keeps
    the types of its contexts and commands private, so they are `Any` here.
    """

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            installed = _entry_points()
            if cmd_name in installed:
                self._add_installed(cmd_name, installed[cmd_name])
            else:
                self.list_commands(ctx)  # Typer then suggests the nearest among them all.
        return self.commands.get(cmd_name)

    def list_commands(self, ctx: Any) -> list[str]:
        for name, points in sorted(_entry_points().items()):
            if name in self.commands:
                continue
            try:
                self._add_installed(name, points)
            except CapbenchError as error:
                print(f"warning: {error}", file=sys.stderr)
        return list(self.commands)

    def _add_installed(self, name: str, points: "list[EntryPoint]") -> None:
        holder = typer.Typer(add_completion=False, rich_markup_mode=None)
        try:
            command(_function_of(name, points), holder, name)
            self.add_command(typer.main.get_command(holder), name)
        except CapbenchError:
            raise
        except Exception as error:
            cause = f"the command {name!r} could not be loaded from {points[0].value}"
            raise CapbenchError(f"{cause}:\n{user_traceback(error)}") from error
