"""Why a call to the store failed, told from statuses and types: messages change, and mislead."""

import sqlite3
import ssl
import traceback
from collections.abc import Iterator

import requests

from capbench_tracking.credentials import redacted

# By name, since the libraries of S3 and of databases need not be installed.
_DROPPED = {
    *("ConnectionError", "TimeoutError", "Timeout", "RetryError", "ChunkedEncodingError"),
    *("ProtocolError", "HTTPClientError", "IncompleteReadError", "ConnectionTimeout"),
}
_PASSING_STATES = ("08", "57P", "40", "53300")  # lost, restarting, deadlocked, too many clients
_PASSING_MYSQL = (1040, 1205, 1213, 2002, 2003, 2006, 2013)
_EXTRAS = {"psycopg": "postgres", "boto3": "aws", "botocore": "aws"}


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__ or error.__context__


def http_status(error: BaseException) -> int | None:
    """The status of the reply that an error came from."""
    for link in _chain(error):
        reply = getattr(link, "response", None)
        if isinstance(reply, dict):  # S3's
            return int(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)) or None
        # MLflow's exceptions drop the reply, and would call a proxy's 401 an internal error.
        frames = [frame for frame, _ in traceback.walk_tb(link.__traceback__)]
        for value in [reply, *(frames[-1].f_locals.values() if frames else ())]:
            if isinstance(value, requests.Response):
                return value.status_code
    return None


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    names = {kind.__name__ for kind in type(error).__mro__}
    if "OperationalError" in names and not hasattr(error, "orig"):  # a driver's own
        if error.args and isinstance(error.args[0], int):
            return error.args[0] in _PASSING_MYSQL
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return state is None or state.startswith(_PASSING_STATES)
    return bool(names & _DROPPED or getattr(error, "connection_invalidated", False))


def is_away(error: BaseException) -> bool:
    """Whether the same call may succeed later."""
    if status := http_status(error):
        return status >= 500 or status in (408, 429)
    chain = list(_chain(error))
    distrusted = any(isinstance(link, ssl.SSLCertVerificationError) for link in chain)
    return not distrusted and any(map(_may_pass, chain))


def cause_of(error: BaseException) -> str:
    """A few words for the user."""
    if (status := http_status(error)) in (401, 403):
        return f"it refuses these credentials (HTTP {status})"
    for link in reversed(list(_chain(error))):
        if isinstance(link, ModuleNotFoundError) and link.name in _EXTRAS:
            return f"{link}. Install capbench with its extra: pip install '.[{_EXTRAS[link.name]}]'"
        if isinstance(link, sqlite3.Error | TimeoutError) and str(link):
            return str(link)
        if isinstance(link, OSError) and link.strerror:
            return link.strerror
    return redacted(" ".join(str(error).split()))[:400] or type(error).__name__
