"""Benchmarks against releases, which are taken from the clone's history."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from runs import CAPBENCH, timed
from timing import Row

RELEASE, LATEST = "2be22bb", "13ca22b"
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


def _importing_from(folder: str) -> dict[str, str]:
    parts = ("platform", "policies", "tracking")
    return {"PYTHONPATH": os.pathsep.join(f"{folder}/{part}" for part in parts)}


ROUND = """
import sys, capbench
instance = capbench.instance_of("quickstart", set={"instance.sigma": 50})
for name in sys.stdin:
    trials = [capbench.simulate(name.strip(), instance, horizon=4000, seed=s) for s in range(3)]
    print(sum(trial.seconds for trial in trials) / 12_000, flush=True)
"""


def built_ins() -> Iterator[Row]:
    """Two processes take turns. No policy settles at σ = 50."""
    names = "pc-capul pc-capul-old orch mp-se-sa etc-ucb cap-ts curve-ts aimd vegas gradient2"
    with clone(LATEST) as old, ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sides = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", ROUND], env=os.environ | side, **pipes)
            )
            for side in ({}, _importing_from(old))
        ]

        def seconds(side: subprocess.Popen, name: str) -> float:
            print(name, file=side.stdin, flush=True)
            return float(side.stdout.readline())

        for name in (*names.split(), "adaptive-cap-ts", "adaptive-curve-ts"):
            turns = [[seconds(side, name) for side in sides] for _ in range(12)]
            yield Row(
                f"a round of `{name}`, against {LATEST}", *map(min, zip(*turns, strict=True)), 1
            )


def paper() -> Iterator[Row]:
    """Both use the libraries at hand, and have compiled every policy before."""
    with clone(RELEASE) as old:
        sides = [{}, _importing_from(old)]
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
