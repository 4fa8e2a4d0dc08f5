"""Why a call to the store failed, told from statuses and types: messages change, and mislead."""

import sqlite3
import ssl
import traceback

import requests

from capbench_tracking.credentials import redacted

# Errors of a lost connection. They are known by name, since the libraries of S3 and of databases
# need not be installed.
_CONNECTION_ERRORS = {
    "ChunkedEncodingError",
    "ConnectionError",
    "ConnectionTimeout",
    "HTTPClientError",
    "IncompleteReadError",
    "ProtocolError",
    "RetryError",
    "Timeout",
    "TimeoutError",
}
# How the SQLSTATE begins for a connection that is lost, a restart, a deadlock, too many clients.
_TEMPORARY_STATES = ("08", "57P", "40", "53300")
_TEMPORARY_MYSQL_CODES = (1040, 1205, 1213, 2002, 2003, 2006, 2013)  # the same kinds of trouble
_EXTRA_BY_MODULE = {"psycopg": "postgres", "boto3": "aws", "botocore": "aws"}


def _chain(error: BaseException | None) -> list[BaseException]:
    """Return an error, then its cause, and so on to the first thing that went wrong."""
    chain = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _locals_where_raised(error: BaseException) -> list[object]:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return list(frames[-1].f_locals.values()) if frames else []


def http_status(error: BaseException) -> int | None:
    """Return the status of the HTTP reply that an error came from, if it came from one."""
    for link in _chain(error):
        reply = getattr(link, "response", None)
        if isinstance(reply, dict):  # as S3's library has it
            return int(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)) or None
        # MLflow's exceptions drop the reply, and would call a proxy's 401 an internal error. But
        # the function that raised one still holds the reply.
        for value in [reply, *_locals_where_raised(link)]:
            if isinstance(value, requests.Response):
                return value.status_code
    return None


def _is_temporary(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits give details.
        return code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    class_names = {kind.__name__ for kind in type(error).__mro__}
    is_sqlalchemys_wrapper = hasattr(error, "orig")  # The driver's error is further down the chain.
    if "OperationalError" in class_names and not is_sqlalchemys_wrapper:
        if error.args and isinstance(error.args[0], int):
            return error.args[0] in _TEMPORARY_MYSQL_CODES
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return state is None or state.startswith(_TEMPORARY_STATES)
    return bool(class_names & _CONNECTION_ERRORS or getattr(error, "connection_invalidated", False))


def is_away(error: BaseException) -> bool:
    """Return whether the call that raised an error may succeed later."""
    status = http_status(error)
    if status is not None:
        return status >= 500 or status in (408, 429)
    chain = _chain(error)
    if any(isinstance(link, ssl.SSLCertVerificationError) for link in chain):
        return False
    return any(map(_is_temporary, chain))


def cause_of(error: BaseException) -> str:
    """Return a few words that tell the user what went wrong."""
    status = http_status(error)
    if status in (401, 403):
        return f"it refuses these credentials (HTTP {status})"
    for link in reversed(_chain(error)):
        if isinstance(link, ModuleNotFoundError) and link.name in _EXTRA_BY_MODULE:
            extra = _EXTRA_BY_MODULE[link.name]
            return f"{link}. Install capbench with its extra: pip install '.[{extra}]'"
        if isinstance(link, sqlite3.Error | TimeoutError) and str(link):
            return str(link)
        if isinstance(link, OSError) and link.strerror:
            return link.strerror
    one_line = " ".join(str(error).split())
    return redacted(one_line)[:400] or type(error).__name__
