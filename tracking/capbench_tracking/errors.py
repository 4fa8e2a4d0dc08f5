"""The errors that the store shares with the rest of capbench. Their messages are for the user."""

import difflib
from collections.abc import Iterable


class CapbenchError(Exception):
    """A run could not finish. The message is meant for the user; the command line exits with 1."""

    __module__ = "capbench"  # as a traceback should name it


class InputError(CapbenchError, ValueError):
    """A mistake in a scenario, an argument or a policy's name. The command line exits with 2."""

    __module__ = "capbench"


class StoreError(CapbenchError):
    """The store cannot be reached, read or written."""


class Forbidden(StoreError):
    """The store knows who asks, and does not allow it."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the closest known one, or all of them."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {choices[close[0]]!r}?"
    return f"Choose from: {', '.join(choices.values())}." if choices else "There are none."


def check_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuse an unknown name. `what` begins the message, as in "there is no setting"."""
    if name not in (known := list(known)):
        raise InputError(f"{what} {name!r}. {nearest(str(name), known)}")
