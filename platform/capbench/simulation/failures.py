"""A policy's failure as text for its author."""

import inspect
import traceback

from capbench.contracts.policy import Policy
from capbench.errors import PluginError, PolicyError, user_traceback

_LONGEST_ERROR = 20_000


def described(error: BaseException, policy: type[Policy] | None) -> str:
    """One line with the seed, the round and the cause; then the way into the user's file."""
    place = getattr(error, "__notes__", ["somewhere"])[-1]
    if isinstance(error, PolicyError):
        method = inspect.unwrap(getattr(policy, str(error).partition("()")[0], len))
        code = getattr(method, "__code__", None)
        where = (
            code and f'\n  File "{code.co_filename}", line {code.co_firstlineno}, in {code.co_name}'
        )
        return storable(f"{place}: {error}{where or ''}")
    if isinstance(error, PluginError):
        return storable(f"{place}: {error}")
    lines = "".join(traceback.format_exception_only(error)).splitlines()
    cause = next((line for line in lines if not line.startswith(" ")), "")
    return storable(f"{place}: {cause[:500]}\n{user_traceback(error)}")


def storable(text: str) -> str:
    """Text that is short enough to keep for each trial, and valid UTF-8."""
    if len(text) > _LONGEST_ERROR:
        text = f"{text[: _LONGEST_ERROR // 2]}\n…\n{text[-_LONGEST_ERROR // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
