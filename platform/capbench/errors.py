"""The exceptions that capbench raises."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class CapbenchError(Exception):
    """A run could not finish. The message is meant for the user; the command line exits with 1."""


class InputError(CapbenchError, ValueError):
    """A mistake in a scenario, an argument or a policy's name. The command line exits with 2."""


class FieldError(InputError):
    """A bad value whose key is known, so that a scenario can add the file and the line."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(key, cause)
        self.key = key
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


class PluginError(CapbenchError):
    """A plugin broke its contract, as an environment does with a reward of the wrong shape."""


class PolicyError(PluginError):
    """A policy broke its contract, as with an illegal action, or failed `check_policy`."""


class NotApplicable(Exception):
    """Raised by a policy's constructor for a problem it cannot play. The trial is skipped."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the closest known one, or all of them."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def user_traceback(error: BaseException) -> str:
    """The traceback of an error, without capbench's own frames above the user's."""
    ours = str(Path(__file__).parent)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame for frame in report.stack if not frame.filename.startswith((ours + "/", "<frozen"))
    ]
    report.__notes__ = None
    return "".join(report.format()).rstrip()


_KEYWORDS = ContextVar("keywords", default=False)


@contextmanager
def called_from_python() -> Iterator[None]:
    """Within this, messages name keywords in place of flags."""
    token = _KEYWORDS.set(True)
    try:
        yield
    finally:
        _KEYWORDS.reset(token)


def argument(flag: str) -> str:
    """How a message names an argument: as `--policy`, or as `policies` for a call from Python."""
    if not _KEYWORDS.get():
        return flag
    return "policies" if flag == "--policy" else flag.removeprefix("--").replace("-", "_")
