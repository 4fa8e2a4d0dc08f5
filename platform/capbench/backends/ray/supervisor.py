"""The Ray task: has a batch played in a sandbox process, and outlives whatever happens there.

Ray cannot limit a task's time, nor say which seed of a batch killed a worker. The sandbox stays
between batches, so a policy is imported and compiled once a worker.

This module travels to the workers by value and imports only the standard library: capbench need
not be installed on a node.
"""

import hashlib
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import IO, Any

_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA")
_MOST_PRINTED = 2**20
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from capbench.backends.ray.sandbox import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]))"
)

_running: dict[str, "_Sandbox"] = {}


def _unpack(archive: bytes) -> str:
    """The folder that holds the submitter's code, named for its content."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.path.join(os.environ.get("CAPBENCH_CACHE") or os.path.join(cache, "capbench"), "code")
    folder = os.path.join(root, hashlib.sha256(archive).hexdigest()[:24])
    if os.path.isdir(folder):
        return folder
    try:
        os.makedirs(root, exist_ok=True)
        draft = tempfile.mkdtemp(dir=root)
    except OSError:
        folder = draft = tempfile.mkdtemp(prefix="capbench-")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
    try:
        os.rename(draft, folder)
    except OSError:  # another worker was first
        shutil.rmtree(draft)
    return folder


def _drain(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text = file.read(_MOST_PRINTED).decode(errors="replace")
    file.seek(0)
    file.truncate()
    cut = size - _MOST_PRINTED
    return f"{text}\n[{cut:,} more bytes of output are left out]\n" if cut > 0 else text


class _Sandbox:
    def __init__(self, site: dict[str, Any], threads: int) -> None:
        path = site["path"] or [_unpack(site["archive"]), *sys.path]
        environment = {**os.environ, **site["environment"], "PYTHONIOENCODING": "utf-8:replace"}
        environment |= {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_LIMITS}
        environment |= {"VECLIB_MAXIMUM_THREADS": str(threads), "PYTHONBREAKPOINT": "0"}
        self.printed = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.trace = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            shared = [theirs.fileno(), self.trace.fileno()]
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

    def receive(self, deadline: float) -> tuple[str, float, Any]:
        """The next message, or `late` at the deadline, or `dead`."""
        with suppress(EOFError, OSError):
            while not self.channel.poll(max(0, min(0.5, deadline - time.monotonic()))):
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
        lines = _drain(self.trace).splitlines()
        frames = [f for f in lines if f.startswith("  File") and "/capbench/" not in f][-2::-1]
        if hung:
            cause = ""
        elif code == -signal.SIGKILL:
            cause = "its process was killed, most likely for running out of memory"
        elif code < 0:
            cause = f"its process crashed ({signal.strsignal(-code)})"
        else:
            cause = f"its process exited with status {code}"
        return "\n".join([cause, *frames])


def run_batch(
    site: dict[str, Any],
    recipe: bytes,
    seeds: list[int],
    budget: float,
    timeout: float | None,
    threads: int,
) -> tuple[list[Any], str]:
    """The first seeds' results and what they printed. The batch ends with a trial that dies.

    A result is a pickled outcome, or (status, seconds, error) for a trial that died.
    """
    key = repr((site["id"], threads, os.environ.get("CUDA_VISIBLE_DEVICES")))
    for other in [other for other in _running if other != key]:
        _running.pop(other).end()
    while True:
        is_new = key not in _running
        sandbox = _running.pop(key, None) or _Sandbox(site, threads)
        with suppress(OSError):
            sandbox.channel.send((recipe, seeds, budget))
        if sandbox.receive(float("inf"))[0] == "accepted":
            break
        sandbox.end()  # it may have left for want of work
        if is_new:
            raise RuntimeError(f"capbench cannot start on this node:\n{_drain(sandbox.printed)}")
    try:
        results, alive = _watch(sandbox, timeout)
    except BaseException:
        sandbox.end()
        raise
    if alive:
        _running[key] = sandbox
    return results[: len(seeds)], _drain(sandbox.printed)


def _watch(sandbox: _Sandbox, timeout: float | None) -> tuple[list[Any], bool]:
    results: list[Any] = []
    limit = timeout or float("inf")
    start: float | None = None  # of the trial, moved on by the time spent compiling
    paused: float | None = None
    while True:
        timed = start is not None and paused is None
        kind, now, body = sandbox.receive((start or 0) + limit if timed else float("inf"))
        if kind == "done":
            return results, True
        if kind == "late":
            error = f"passed the time limit of {limit:g} s{sandbox.end(hung=True)}"
            return [*results, ("timeout", limit, error)], False
        if kind == "dead":
            return [*results, ("failed", now - (start or now), sandbox.end())], False
        if kind == "pause":
            paused = now
        elif kind == "resume":
            start, paused = start and start + now - (paused or now), None
        else:
            start = now
            results += [body] * (kind == "trial")
