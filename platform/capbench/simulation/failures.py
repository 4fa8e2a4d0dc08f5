"""A policy's failure as text for its author."""

import inspect
import traceback

from capbench.contracts.policy import Policy
from capbench.errors import PluginError, PolicyError, user_traceback

_LONGEST_ERROR = 20_000
_LONGEST_CAUSE = 500


def described(error: BaseException, policy: type[Policy] | None) -> str:
    """Return a line with the seed, the round and the cause, and then where in the user's file."""
    place = getattr(error, "__notes__", ["somewhere"])[-1]  # as `run_trial` has noted it
    if isinstance(error, PolicyError):
        return storable(f"{place}: {error}{_line_of_method(error, policy)}")
    if isinstance(error, PluginError):
        return storable(f"{place}: {error}")
    lines = "".join(traceback.format_exception_only(error)).splitlines()
    # A syntax error begins with indented lines that show the source.
    cause = next((line for line in lines if not line.startswith(" ")), "")
    return storable(f"{place}: {cause[:_LONGEST_CAUSE]}\n{user_traceback(error)}")


def _line_of_method(error: PolicyError, policy: type[Policy] | None) -> str:
    """Point to the method that a message begins with, as in `select() returned 7 plays`."""
    method_name = str(error).partition("()")[0]
    method = getattr(policy, method_name, None)
    code = getattr(inspect.unwrap(method), "__code__", None) if method else None
    if code is None:
        return ""
    return f'\n  File "{code.co_filename}", line {code.co_firstlineno}, in {code.co_name}'


def storable(text: str) -> str:
    """Return text that is short enough to keep for each trial, and valid UTF-8."""
    if len(text) > _LONGEST_ERROR:
        half = _LONGEST_ERROR // 2
        text = f"{text[:half]}\n…\n{text[-half:]}"
    return text.encode(errors="backslashreplace").decode()
