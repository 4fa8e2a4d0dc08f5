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
    """Return the end of a message about an unknown word: the closest known one, or all of them."""
    by_lower_case = {choice.lower(): choice for choice in sorted(known)}
    if not by_lower_case:
        return "There are none."
    closest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if closest:
        return f"Did you mean {by_lower_case[closest[0]]!r}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def check_known(what: str, name: str, known: Iterable[str]) -> None:
    """Refuse an unknown name. `what` begins the message, as in "there is no setting"."""
    choices = list(known)
    if name not in choices:
        raise InputError(f"{what} {name!r}. {nearest(str(name), choices)}")
