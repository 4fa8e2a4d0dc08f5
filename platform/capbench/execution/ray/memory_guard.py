"""Telling when a sandbox must be killed to save its node's memory.

Ray's own guard counts a worker without its children, so it would kill other people's tasks first.
We step in a little earlier than it does.

This module travels to the workers by value, and so imports only what a node with Ray has.
"""

import os
from contextlib import suppress

from capbench.execution.ray.private_api import node_memory

_THRESHOLD_VARIABLE = "RAY_memory_usage_threshold"
_DEFAULT_THRESHOLD = 0.95  # Ray kills a task when this share of the memory is in use.
_GIBIBYTE = 2**30


def is_memory_short() -> bool:
    """Return whether the memory in use, as Ray measures it, is near Ray's threshold."""
    memory = node_memory()
    threshold = float(os.environ.get(_THRESHOLD_VARIABLE, _DEFAULT_THRESHOLD))
    margin = max(0.05 * memory.total, min(_GIBIBYTE, 0.15 * memory.total))
    return memory.used > threshold * memory.total - margin


def bytes_if_to_blame(pid: int, reserved_bytes: int) -> int:
    """Return the bytes that a process and its children hold, or 0 if they are not to blame.

    They are to blame if they hold more than they have reserved, and more than any other process.
    """
    import psutil

    bytes_by_pid: dict[int, int] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            usage = process.memory_info()
            bytes_by_pid[process.pid] = usage.rss - getattr(usage, "shared", 0)
    try:
        children = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return 0
    family_bytes = bytes_by_pid.pop(pid, 0)
    for child in children:
        family_bytes += bytes_by_pid.pop(child.pid, 0)
    bytes_to_exceed = max([reserved_bytes, *bytes_by_pid.values()])
    return family_bytes if family_bytes > bytes_to_exceed else 0
