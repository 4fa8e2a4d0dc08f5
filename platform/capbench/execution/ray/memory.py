"""Whether a sandbox is to blame for a node that is about to run out of memory.

Ray's own guard counts a worker without its children, so it would kill other people's tasks first.
We step in a little earlier than it does. Like `supervisor`, this travels to the workers by value.
"""

import os
from contextlib import suppress

from capbench.execution.ray.private_api import memory

_RAYS_THRESHOLD = 0.95  # of the memory


def is_short() -> bool:
    """Whether the memory in use, as Ray measures it, is near Ray's threshold."""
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
            memory = process.memory_info()
            sizes[process.pid] = memory.rss - getattr(memory, "shared", 0)
    with suppress(psutil.Error):
        family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
        own: int = sum(sizes.pop(member, 0) for member in family)
        return own if own > max([reserved, *sizes.values()]) else 0
    return 0
