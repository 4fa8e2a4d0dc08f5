"""Refuses and records every attempt of a Python process to reach past loopback.

Every process that the tests start finds this file on its PYTHONPATH.
"""

import gc
import ipaddress
import os
import sys

_LOG = os.environ.get("CAPBENCH_TEST_NETWORK_LOG")


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    if host in (None, "", "localhost"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not _is_loopback(host):
        with open(_LOG, "a") as log:
            log.write(f"{event} {host} by {sys.orig_argv[:4]}\n")
        raise OSError(f"the tests talk to loopback only, not to {host}")


if _LOG:
    sys.addaudithook(_audit)
    gc.set_threshold(50_000)  # collecting takes a fifth of the time that MLflow's imports do
