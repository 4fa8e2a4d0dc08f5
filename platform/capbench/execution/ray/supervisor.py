"""The Ray task: has a batch played in a sandbox process, and outlives whatever happens there.

Ray cannot limit a task's time, nor say which seed of a batch killed a worker. Each plugin has
a sandbox of its own, which stays between batches, so it is imported and compiled once a worker.

This module travels to the workers by value and imports only Ray and the standard library:
capbench need not be installed on a node.
"""

import json
import math
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import IO, Any

from capbench.execution.archives import unpack
from capbench.execution.long_trials import STATUS_SECONDS, STUCK_SECONDS, users_lines
from capbench.execution.ray.private_api import memory, put_status
from capbench.execution.ray.sweeper import MARK

_RAYS_THRESHOLD = 0.95  # of the memory


def is_short() -> bool:
    """Whether the memory in use, as Ray measures it, is near Ray's threshold.

    Ray's own guard counts a worker without its children, so it would kill other people's tasks
    first. We step in a little earlier than it does.
    """
    used, total = memory()
    threshold = float(os.environ.get("RAY_memory_usage_threshold", _RAYS_THRESHOLD))  # noqa: SIM112
    margin = max(0.05 * total, min(2**30, 0.15 * total))
    return used > threshold * total - margin


def memory_if_largest(pid: int, reserved: int) -> int:
    """The bytes of a process and its children, if that is above `reserved` and any other's."""
    import psutil

    sizes = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            held = process.memory_info()
            sizes[process.pid] = held.rss - getattr(held, "shared", 0)
    with suppress(psutil.Error):
        family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
        own: int = sum(sizes.pop(member, 0) for member in family)
        return own if own > max([reserved, *sizes.values()]) else 0
    return 0


_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA")
_GPU_LISTS = ("CUDA", "HIP", "ROCR")
_MOST_SANDBOXES = 4
_LOOK_SECONDS = 0.05  # between looks at the memory
_MOST_PRINTED = 2**20
_START = (
    "import sys; sys.path[:] = sys.argv[6:]; from capbench.execution.ray.sandbox import main; "
    "main(*map(int, sys.argv[1:6]))"
)

Death = tuple[str, float, int, str, str]
"""A status, the seconds, the round, the error, and the version of the metric that it was in."""

_running: dict[str, "_Sandbox"] = {}


def _taken(file: IO[bytes], most: int = -1) -> bytes:
    file.seek(0)
    content = file.read(most)
    file.seek(0)  # the sandbox shares this position
    file.truncate()
    return content


def _drain(file: IO[bytes]) -> str:
    cut = file.seek(0, os.SEEK_END) - _MOST_PRINTED
    text = _taken(file, _MOST_PRINTED).decode(errors="replace")
    return f"{text}\n[{cut:,} more bytes of output are left out]\n" if cut > 0 else text


class _Sandbox:
    def __init__(self, site: dict[str, Any], batch: dict[str, Any]) -> None:
        threads, self._reserved, self._looked = batch["cpus"], batch["memory"], 0.0
        self._bytes_when_killed = 0
        path = site["path"] or [unpack(site["archive"]), *sys.path]
        environment = {**os.environ, **site["environment"], "PYTHONIOENCODING": "utf-8:replace"}
        environment |= {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_LIMITS}
        environment |= {"VECLIB_MAXIMUM_THREADS": str(threads), "PYTHONBREAKPOINT": "0"}
        environment[MARK] = os.urandom(8).hex()
        if not batch["gpus"]:  # Ray leaves them all in sight
            environment |= {f"{name}_VISIBLE_DEVICES": "" for name in _GPU_LISTS}
        files = [tempfile.TemporaryFile("a+b", buffering=0) for _ in range(4)]  # noqa: SIM115
        self.printed, self.trace, self.position, self.outcomes = files
        self.position.truncate(24)
        ours, theirs = socket.socketpair()
        self._swept, sweepers = socket.socketpair()
        with theirs, sweepers:
            shared = [theirs.fileno(), *(file.fileno() for file in files[1:]), sweepers.fileno()]
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _START, *map(str, shared), *path],
                stdin=subprocess.DEVNULL,
                stdout=self.printed,
                stderr=self.printed,
                pass_fds=shared,
                cwd=site["folder"] if os.path.isdir(site["folder"]) else None,
                env={name: value for name, value in environment.items() if value is not None},
                process_group=0,
            )
        self.channel = Connection(ours.detach())

    def where(self) -> tuple[int, int]:
        """The seed and the round that it is at."""
        return struct.unpack("2q", os.pread(self.position.fileno(), 16, 0))

    def last_ended(self) -> float:
        """When its last trial ended, or 0."""
        return int(struct.unpack("q", os.pread(self.position.fileno(), 8, 16))[0]) / 1e9

    def stack(self) -> str:
        """Where it is in the user's code. It goes on unharmed."""
        self.process.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
        return users_lines(_drain(self.trace).splitlines()[::-1])

    def _has_message(self, deadline: float) -> bool:
        if time.monotonic() > self._looked + _LOOK_SECONDS:
            self._looked = time.monotonic()
            if is_short() and (size := memory_if_largest(self.process.pid, self._reserved)):
                self._bytes_when_killed = size
                self.process.kill()
        return self.channel.poll(max(0, min(_LOOK_SECONDS, deadline - time.monotonic())))

    def receive(self, deadline: float) -> tuple[str, float, Any]:
        """The next message, or `late` at the deadline, or `dead`."""
        with suppress(EOFError, OSError):
            while not self._has_message(deadline):
                if self.process.poll() is not None:
                    raise EOFError
                if time.monotonic() >= deadline:
                    return "late", deadline, None
            message: tuple[str, float, Any] = self.channel.recv()
            return message
        return "dead", time.monotonic(), None

    def end(self, *, hung: bool = False) -> str:
        """Kill it with all that it started. Says how it died, and where in the user's code."""
        if hung:
            self.process.send_signal(signal.SIGUSR1)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.1)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.channel.close()
        code = self.process.wait()
        with self._swept:
            select.select([self._swept], [], [], 5)
        frames = users_lines(_drain(self.trace).splitlines()[::-1])
        if hung:
            cause = ""
        elif self._bytes_when_killed:
            held = f"{self._bytes_when_killed / 1e9:.1f} GB"
            cause = f"it ran out of memory: it held {held} on a full node"
        elif code == -signal.SIGKILL:
            cause = "its process was killed, most likely for running out of memory"
        elif code < 0:
            cause = f"its process crashed ({signal.strsignal(-code)})"
        else:
            cause = f"its process exited with status {code}"
        return f"{cause}\n{frames}" if frames else cause


def run_batch(
    site: dict[str, Any], batch: dict[str, Any], entry: bytes, *data: bytes
) -> tuple[bytes, Death | None, str]:
    """The first seeds' outcomes, how the next one died if it did, and what they printed.

    The outcomes are tuples, pickled one after the other. The other seeds are to be played again.
    """
    _report(batch["status"])
    place = repr((site["id"], batch["cpus"], batch["gpus"], batch["memory"]))
    key = place + batch["process"]
    for other in [other for other in _running if not other.startswith(place)]:
        _running.pop(other).end()
    if key not in _running and len(_running) >= _MOST_SANDBOXES:
        _running.popitem()[1].end()  # round-robin, so evict the most recently used
    folders = list(map(unpack, data))
    message = entry, folders, batch["seeds"], batch["budget"], batch["dead metrics"]
    while True:
        is_new = key not in _running
        sandbox = _running.pop(key, None) or _Sandbox(site, batch)
        with suppress(OSError):
            sandbox.channel.send(message)
        if sandbox.receive(math.inf)[0] == "accepted":
            break
        sandbox.end()  # it may have left for want of work
        if is_new:
            raise RuntimeError(_why_not(_drain(sandbox.printed)))
    try:
        death, alive = _watch(sandbox, batch["timeout"] or math.inf, batch["status"])
    except BaseException:
        sandbox.end()
        raise
    if alive and (batch["gpus"] or batch["memory"]):
        sandbox.end()  # Ray gives those to another task as soon as we return
    elif alive:
        _running[key] = sandbox
    return _taken(sandbox.outcomes), death, _drain(sandbox.printed)


def _why_not(printed: str) -> str:
    node, last = f"the node {socket.gethostname()}", printed.strip().rpartition("\n")[2]
    if lacking := re.search(r"No module named '(\w+)", last):
        return f"{node} lacks {lacking[1]}. Install capbench's dependencies for {sys.executable}"
    return f"capbench cannot start on {node}, with {sys.executable}: {last}"


def _report(key: bytes, seed: int = 0, reached: int = 0, stuck_at: str = "") -> None:
    """Tell the driver on which node the batch is, and how far."""
    from ray import get_runtime_context

    with suppress(Exception):  # no trial should be lost for want of this
        node = get_runtime_context().get_node_id()
        put_status(key, json.dumps([node, seed, reached, time.monotonic(), stuck_at]).encode())


def _watch(sandbox: _Sandbox, limit: float, status: bytes) -> tuple[Death | None, bool]:
    """Follow a batch to its end. Also says whether the sandbox is still of use."""
    start: float | None = None  # of the trial, moved on by the time spent compiling
    paused: float | None = None
    metric = ""
    seen, since, stuck_at = None, time.monotonic(), ""
    while True:
        deadline = math.inf if start is None or paused is not None else start + limit
        kind, now, body = sandbox.receive(min(deadline, time.monotonic() + STATUS_SECONDS))
        if kind == "done":
            return None, True
        if kind == "spent":
            sandbox.end()
            return None, False
        ended = sandbox.last_ended()
        if start is not None and start < ended and (ended <= now or kind == "late"):
            start, metric = ended, ""  # another trial has begun since
            deadline = ended + limit if paused is None else math.inf
        position = (0, 0) if start is None else sandbox.where()
        if kind != "late" or position != seen or paused is not None:
            seen, since, stuck_at = position, now, ""
        if kind == "late" and now < deadline:
            if now - since >= STUCK_SECONDS:
                stuck_at = stuck_at or sandbox.stack()
            if paused is None:
                _report(status, *position, stuck_at)
        elif kind == "late":
            error = f"passed the time limit of {limit:g} s{sandbox.end(hung=True)}"
            if sandbox.last_ended() != ended:  # just in time, so the next is not to blame
                return None, False
            return ("timeout", limit, sandbox.where()[1], error, metric), False
        elif kind == "dead":
            reached = 0 if start is None else sandbox.where()[1]
            death = "failed", now - (start or now), reached, sandbox.end(), metric
            # An earlier trial may have left it short of memory. A fresh process will tell.
            return (None if ended and not metric else death), False
        elif kind == "pause":
            paused = now
        elif kind == "resume":
            start, paused = start and start + now - (paused or now), None
        else:
            start, metric = now, body
