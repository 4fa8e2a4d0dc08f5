"""How many CPUs this process may use. Ray by itself heeds neither affinity nor a nested cgroup."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# By a cgroup's controller, the files that together hold its quota and then its period.
_QUOTA_FILES = {
    "": ["cpu.max"],  # Version 2 of cgroups names no controller.
    "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"],
}


def usable_cpus() -> int:
    """Return the whole CPUs that this process's affinity and all its cgroups allow, at least 1."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    limits = [len(os.sched_getaffinity(0)), *_cgroup_quotas()]
    return max(1, int(min(limits)))


def _cgroup_quotas() -> Iterator[float]:
    """Yield the quota, in CPUs, of this process's cgroups and of all those above them."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in _QUOTA_FILES.keys() & controllers.split(","):
            for group in (Path(path), *Path(path).parents):
                yield _quota_of(controller, group)


def _quota_of(controller: str, group: Path) -> float:
    folder = Path("/sys/fs/cgroup", controller, group.relative_to("/"))
    # A group without a limit lacks the files, or has a quota of "max" or -1.
    with suppress(OSError, ValueError):
        text = " ".join((folder / name).read_text() for name in _QUOTA_FILES[controller])
        quota, period = map(int, text.split())
        if quota > 0:
            return quota / period
    return math.inf
