"""A command that refuses one flag with two values, where Typer would keep the last."""

from typing import Any

from typer.core import TyperCommand

from capbench.errors import InputError


class StrictCommand(TyperCommand):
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
