"""The back end for an embedded Ray or a cluster's address.

Ray's driver is a process of its own. It starts while this one opens the store, its chatter goes to
a file, its settings never touch the caller's, and it cleans up even if this process is killed.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import capbench
from capbench.errors import CapbenchError, InputError, argument
from capbench.execution.ray import silence
from capbench.execution.tasks import Events, RaySetup, Task, Watcher
from capbench.parsing.notation import counted

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from capbench.execution.ray.driver import main; "
    "main(int(sys.argv[1]))"
)
_CONNECT_SECONDS = 60
WRONG_TOKEN = "refuses the token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to the cluster's"
_VERSIONS = re.compile(r"Ray: (\S+)\s+Python: (\S+)")


class _Refused(CapbenchError):
    """The cluster wants a token, or another one."""


def token_mode() -> str:
    """The value of `RAY_AUTH_MODE` for a cluster that wants a token."""
    return os.environ.get("RAY_AUTH_MODE", "token").lower().replace("disabled", "token")


class OwnDriver:
    """With an empty `address`, it starts a Ray on this machine."""

    def __init__(self, address: str, setup: RaySetup) -> None:
        cpus = f" with {counted(setup.cpus, 'CPU')}" if setup.cpus else ""
        self.description = f"the Ray cluster at {address}" if address else f"an embedded Ray{cpus}"
        self._address = address
        self._setup = setup
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = self._busy = False
        self._auth: dict[str, str] = {}
        if address and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # a job has its cluster's mode
            self._connect()
        elif address:
            # Only a refusal tells that a cluster wants a token. With a needless one, we would hang.
            try:
                self._connect(RAY_AUTH_MODE="disabled")
            except _Refused:
                self._connect(RAY_AUTH_MODE=token_mode())

    def _connect(self, **auth: str) -> None:
        self._auth = auth
        try:
            self.start()
            self._wait_until_ready()
        except BaseException:
            self.close()
            raise

    def start(self) -> None:
        """Have Ray start in the background, unless it has."""
        if self._process is not None:
            return
        _probe(self._address)
        self._folder = silence.private_folder()
        setup = self._setup
        changes = silence.QUIET | {"OPENBLAS_NUM_THREADS": "1"} | self._auth
        if not self._address:
            changes |= silence.embedded_environment(self._folder)
            restored = {name: os.environ.get(name) for name in changes}
            setup = replace(setup, site={**setup.site, "environment": restored})
        # The user's folder stays off this path: a `random.py` there must not reach Ray.
        path = [entry for entry in sys.path[not sys.flags.safe_path :] if entry]
        path.insert(0, str(Path(capbench.__file__).parents[1]))
        ours, theirs = socket.socketpair()
        with theirs, (self._folder / "driver.log").open("wb") as log:
            self._channel = Connection(ours.detach())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=os.environ | changes,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        self._send((self._address, setup, str(self._folder)))

    def _wait_until_ready(self) -> None:
        if not self._ready:
            if self._address and not self._channel.poll(_CONNECT_SECONDS):
                raise CapbenchError(f"{self.description} does not answer. Is that its GCS port?")
            self._receive()
            self._ready = True

    def run(self, tasks: Sequence[Task], watch: Watcher = lambda status: None) -> Events:
        if self._busy:  # with tasks whose events nobody took
            self.close()
        self.start()
        self._send(tasks)
        self._busy = True
        return self._events(watch)

    def _events(self, watch: Watcher) -> Events:
        self._wait_until_ready()
        while (message := self._receive())[0] != "done":
            if message[0] == "status":
                watch(message[1])
            else:
                yield message[1]
        self._busy = False

    def _send(self, message: object) -> None:
        with suppress(OSError):  # the next `_receive` says why
            self._channel.send(message)

    def _receive(self) -> tuple[str, Any]:
        try:
            kind, body = self._channel.recv()
        except (EOFError, OSError):
            log = (self._folder / "driver.log").read_text(errors="replace").strip().splitlines()
            kind, body = "error", f"Ray's driver died. {' '.join(log[-3:])[-600:]}"
        if kind == "error" and not self._ready and re.search("(?i)authenticat", body):
            raise _Refused(f"{self.description} {WRONG_TOKEN}")
        if kind == "error" and len(versions := _VERSIONS.findall(body)) == 2:
            theirs, ours = (f"Ray {ray} on Python {python}" for ray, python in versions)
            raise CapbenchError(
                f"{self.description} has {theirs}, and this is {ours}. Install the cluster's "
                "versions here, or use `capbench submit`, which needs no match"
            )
        if kind == "error":
            cause = body if self._ready else " ".join(body.split())[:500]
            raise CapbenchError(f"{self.description}: {cause}")
        return kind, body

    def close(self) -> None:
        if self._process is not None:
            if self._address and self._ready and not self._busy:
                self._send(None)  # so that the cluster does not list a driver that died
                self._channel.poll(_CONNECT_SECONDS)
            self._channel.close()
            silence.end_session(self._process.pid)
            self._process.wait()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._process, self._ready = None, False


def _probe(address: str) -> None:
    """Ray would try a dead address for minutes."""
    if address in ("", "auto"):
        return
    if address.startswith(("http://", "https://")):
        raise InputError(
            f"{address} is a dashboard's address: use `capbench submit`, or give HOST:6379"
        )
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(
            f"{argument('--address')} must be HOST:PORT, ray://HOST:PORT or auto, not {address!r}"
        )
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError as error:
        raise CapbenchError(f"no Ray cluster at {address}: {error.strerror or error}") from None
