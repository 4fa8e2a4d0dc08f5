"""A process that outlives a sandbox just long enough to end all that its plugins started.

A killed worker takes its sandbox with it, but nothing would end the sandbox's children. They may
have left its process group too, so they are also known by a mark in their environment. It works
only on Linux.
"""

import ctypes
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

MARK_VARIABLE = "CAPBENCH_SANDBOX"  # Each sandbox has a value of its own in it.
_PR_SET_PDEATHSIG = 1


def signal_at_parents_death(signal_number: int) -> None:
    """Have the kernel send this process a signal when its parent dies."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal_number)


def start(descriptors_to_close: Iterable[int]) -> None:
    """Fork the sweeper of this process. It keeps all other descriptors open until it ends."""
    sandbox_pid = os.getpid()
    is_sandbox = os.fork() != 0
    if is_sandbox:
        return
    try:
        os.setsid()
        for descriptor in descriptors_to_close:
            os.close(descriptor)
        _wait_for_death_of_parent(sandbox_pid)
        with suppress(OSError):
            os.killpg(sandbox_pid, signal.SIGKILL)
        _kill_marked_processes()
    finally:
        os._exit(0)


def _wait_for_death_of_parent(parent_pid: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    signal_at_parents_death(signal.SIGTERM)
    while os.getppid() == parent_pid:
        signal.sigtimedwait([signal.SIGTERM], 1)


def _kill_marked_processes() -> None:
    """Go on until none is left, since one may start another meanwhile."""
    while marked_pids := _marked_pids():
        for pid in marked_pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _marked_pids() -> list[int]:
    """Return the other processes that have our sandbox's mark in their environment."""
    mark = f"{MARK_VARIABLE}={os.environ[MARK_VARIABLE]}".encode()
    all_pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    marked_pids = []
    for pid in all_pids:
        with suppress(OSError):
            if pid != os.getpid() and mark in Path(f"/proc/{pid}/environ").read_bytes():
                marked_pids.append(pid)
    return marked_pids
