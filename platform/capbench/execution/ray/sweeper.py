"""A process that outlives a sandbox just long enough to end all that its plugins started.

A killed worker takes its sandbox with it, but nothing would end the sandbox's children. They may
have left its process group too, so they are also known by a mark in their environment. Linux only.
"""

import ctypes
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

MARK = "CAPBENCH_SANDBOX"
_PR_SET_PDEATHSIG = 1


def signal_at_parents_death(number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number)


def _marked() -> list[int]:
    mark, found = f"{MARK}={os.environ[MARK]}".encode(), []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if pid != os.getpid() and mark in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
    return found


def start(unwanted: Iterable[int]) -> None:
    """Fork the sweeper. It closes the `unwanted` descriptors, and keeps the others to its end."""
    sandbox = os.getpid()
    if os.fork():
        return
    try:
        os.setsid()
        for descriptor in unwanted:
            os.close(descriptor)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal_at_parents_death(signal.SIGTERM)
        while os.getppid() == sandbox:
            signal.sigtimedwait([signal.SIGTERM], 1)
        with suppress(OSError):
            os.killpg(sandbox, signal.SIGKILL)
        while left := _marked():
            for pid in left:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
    finally:
        os._exit(0)
