"""The embedded Ray keeps to the CPUs that it may use."""

import os
import sys
from pathlib import Path

import pytest

from commands import Program, needed, scenario

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs Linux, 2 CPUs"),
]


def refusal(*prefix):
    path = scenario("[uniform, {name: orch, resources: {cpus: 2}}]")
    return Program("run", path, "--no-trial-runs", via=[*prefix, "capbench"]).wait(1).err


def test_affinity(store):
    one = str(min(os.sched_getaffinity(0)))
    assert "a task needs 2 CPUs, and no node has that" in refusal(needed("taskset"), "-c", one)


def test_the_quota_of_a_cgroup_above_ours(store):
    root = Path("/sys/fs/cgroup")
    quota = ("cpu.max", "150000 100000")
    if (root / "cpu").is_dir():
        root, quota = root / "cpu", ("cpu.cfs_quota_us", "150000")
    outer = root / f"capbench-test-{os.getpid()}"
    try:
        try:
            (outer / "inner").mkdir(parents=True)
            (outer / quota[0]).write_text(quota[1])
        except OSError as error:
            pytest.skip(f"cannot make a cgroup: {error}")
        enter = f'echo $$ > {outer}/inner/cgroup.procs && exec "$@"'
        assert "a task needs 2 CPUs, and no node has that" in refusal("sh", "-c", enter, "sh")
    finally:
        for folder in filter(Path.exists, (outer / "inner", outer)):
            folder.rmdir()
