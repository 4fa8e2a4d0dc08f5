"""Getting into a cluster: checking its address, and the settings for its token."""

import os
import socket
from urllib.parse import urlsplit

from capbench.errors import CapbenchError, InputError, argument

WRONG_TOKEN = "refuses the token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to the cluster's"
"""What is said of a cluster that does not let us in. Its name goes before this."""

_PROBE_SECONDS = 5


def token_mode() -> str:
    """Return the value of `RAY_AUTH_MODE` for a cluster that wants a token."""
    users_mode = os.environ.get("RAY_AUTH_MODE", "token").lower()
    return users_mode.replace("disabled", "token")


def check_address(address: str) -> None:
    """Raise an error unless something listens at a cluster's address. Ray would try for minutes."""
    if address in ("", "auto"):
        return
    if address.startswith(("http://", "https://")):
        raise InputError(
            f"{address} is a dashboard's address: use `capbench submit`, or give HOST:6379"
        )
    host_and_port = _host_and_port(address)
    if host_and_port is None:
        raise InputError(
            f"{argument('--address')} must be HOST:PORT, ray://HOST:PORT or auto, not {address!r}"
        )
    try:
        socket.create_connection(host_and_port, timeout=_PROBE_SECONDS).close()
    except OSError as error:
        raise CapbenchError(f"no Ray cluster at {address}: {error.strerror or error}") from None


def _host_and_port(address: str) -> tuple[str, int] | None:
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.hostname and url.port:
            return url.hostname, url.port
    except ValueError:
        return None
    return None
