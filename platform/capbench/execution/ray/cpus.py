"""How many CPUs this process may use. Ray heeds neither affinity nor a nested cgroup's quota."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_QUOTAS = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # version 2, and 1


def _quotas() -> Iterator[float]:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in _QUOTAS.keys() & controllers.split(","):
            for group in (Path(path), *Path(path).parents):
                folder = Path("/sys/fs/cgroup", controller, group.relative_to("/"))
                with suppress(OSError, ValueError):  # no such file, or the quota "max"
                    words = " ".join((folder / name).read_text() for name in _QUOTAS[controller])
                    quota, period = map(int, words.split())
                    yield quota / period if quota > 0 else math.inf


def usable_cpus() -> int:
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return max(1, int(min([len(os.sched_getaffinity(0)), *_quotas()])))
