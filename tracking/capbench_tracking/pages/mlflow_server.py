"""An MLflow server on loopback, for a store that has none."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import requests

from capbench_tracking.credentials import redacted
from capbench_tracking.errors import InputError, StoreError
from capbench_tracking.store.location import Location
from capbench_tracking.store.quiet import OFFLINE

HOST = "127.0.0.1"
_USUAL_PORT = 5000
_START_SECONDS = 180


@contextmanager
def claimed_port(wanted: int | None, usual: int, flag: str) -> Iterator[int]:
    """The port that a flag asks for; without one the usual port, or else any.

    MLflow takes seconds to listen. Meanwhile another `ui` would find the port free, and link to
    this one's store. So each holds the UDP port of the same number, which leaves TCP to the server.
    """
    for port in [usual, 0, 0, 0] if wanted is None else [wanted]:
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                with socket.socket() as probe:
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    probe.bind((HOST, port))
                    claim.bind(probe.getsockname())
            except OSError:
                continue
            yield claim.getsockname()[1]
            return
    raise InputError(f"port {wanted} is in use. Leave {flag} out to get a free one")


@contextmanager
def serving(location: Location, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Run a server for a store that has none. Gives its URL, once it answers, and its process."""
    environment = {
        **{k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"},
        **OFFLINE,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB and most of the start
        "MLFLOW_BACKEND_STORE_URI": location.uri,  # a command line is there for all to read
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    with (
        claimed_port(port, _USUAL_PORT, "--port") as port,
        tempfile.TemporaryFile() as log,
        requests.Session() as session,
    ):
        url = f"http://{HOST}:{port}"
        command += ["--host", HOST, "--port", str(port)]
        session.trust_env = False  # no proxy for loopback
        server = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (_listens(server, port) and _answers(session, url)):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = redacted(log.read().decode(errors="replace")[-1500:])
                    if "address already in use" in said.lower():
                        raise StoreError(
                            f"another program has just taken port {port}. Run it again"
                        )
                    raise StoreError(f"MLflow's server did not start:\n{said}")
                time.sleep(0.2)
            yield url, server
        finally:
            # It only reads and holds nothing to save, and its own children must go too.
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _listens(server: subprocess.Popen[bytes], port: int) -> bool:
    """Whether the port is our server's. Another program may have taken it while that started."""
    with suppress(psutil.Error):
        parent = psutil.Process(server.pid)
        family = (parent, *parent.children(recursive=True))
        sockets = (each for process in family for each in process.net_connections("tcp"))
        return any(s.status == psutil.CONN_LISTEN and s.laddr.port == port for s in sockets)
    return False


def _answers(session: requests.Session, url: str) -> bool:
    try:
        return session.get(f"{url}/health", timeout=2).ok
    except requests.RequestException:
        return False
