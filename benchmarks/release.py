"""Benchmarks against the first release, which is taken from the clone's history."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runs import CAPBENCH, timed
from timing import Row

RELEASE = "2be22bb"
ROOT = Path(__file__).parents[1]


@contextmanager
def clone(commit: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, folder], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
        yield folder


def _in_a_new_store(flags: list[str], **environment: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return timed([*CAPBENCH, "run", *flags], folder, **environment)[0]


def paper() -> Iterator[Row]:
    """Both use the libraries at hand, and have compiled every policy before."""
    with clone(RELEASE) as old:
        path = os.pathsep.join(f"{old}/{each}" for each in ("platform", "policies", "tracking"))
        sides = [{}, {"PYTHONPATH": path}]
        for side in sides:
            _in_a_new_store(["paper", "--seeds", "1", "--set", "horizon=9"], **side)
        for name, repeats in (("paper/cost", 3), ("paper", 1)):
            turns = [[_in_a_new_store([name], **side) for side in sides] for _ in range(repeats)]
            times = map(min, zip(*turns, strict=True))
            yield Row(f"`capbench run {name}`", *times, 2, True)


def demo() -> Iterator[Row]:
    """It installs from the package index, and takes only what is committed."""
    times = []
    for commit in ("HEAD", RELEASE):
        with clone(commit) as folder, tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(("XDG_CACHE_HOME", "CAPBENCH_CACHE", "UV_CACHE_DIR"), empty)
            command = ["make", "demo", f"PYTHON={Path(sys.executable).resolve()}"]
            times.append(timed(command, folder, PIP_CACHE_DIR=empty, **caches)[0])
    yield Row("the first `make demo` in a fresh clone", *times, 2, True)
