"""Benchmarks of whole runs, each a process of its own in an empty folder."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
from expert_pc_capul import expert_trials
from timing import Row, fastest, spelled

import capbench
from capbench.execution.ray.silence import embedded_environment
from capbench.execution.tasks import Outcome
from capbench.runs.writer import columns_of
from capbench_tracking.measures import ARM_ROW, ROUND_ROW
from capbench_tracking.pages.mlflow_server import serving
from capbench_tracking.records import PolicyRecord, Request, SettingRecord
from capbench_tracking.store.connection import OFFLINE
from capbench_tracking.store.location import Location
from capbench_tracking.store.store import Store

CAPBENCH = [sys.executable, "-m", "capbench"]
PC_CAPUL = [*CAPBENCH, "run", "quickstart", "--only", "--policy", "pc-capul", "--cpus", "2"]

BARE = """
import os, mlflow, ray
ray.init(include_dashboard=False, _temp_dir=os.environ["HOME"])
mlflow.MlflowClient("sqlite:///mlflow.db").create_experiment("e")
ray.shutdown()
"""
BUSY = """
import time, capbench
class Busy(capbench.Policy):
    def select(self):
        sum(i * i for i in range(3000))
        return [1] * self.problem.arms
    def update(self, action, reward):
        pass
    def diagnostics(self):
        return {"ended": time.time()}
"""
SLEEPY = BUSY.replace("sum(i * i for i in range(3000))", "time.sleep(1)").replace(
    "    def select", "    settled = True\n    def select"
)


def timed(command: list[str], folder: str, **environment: str) -> tuple[float, int]:
    """The seconds that a command takes, and the most bytes that it holds."""
    usual = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "RAY_"))}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=usual | environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert status == 0, log.read()
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def fresh(command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return timed(command, folder)[0]


def start_up() -> Iterator[Row | str]:
    def bare():
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            quiet = embedded_environment(Path(folder)) | OFFLINE
            timed([sys.executable, "-c", BARE], folder, **quiet)

    ours, theirs = fastest(lambda: fresh([*CAPBENCH, "run", "quickstart"]), bare, repeats=3)
    yield Row("`capbench run quickstart`", ours, theirs, 1.3)
    commands = (["--help"], ["validate", "quickstart"])
    times = fastest(*(lambda words=words: fresh(CAPBENCH + words) for words in commands))
    yield f"`--help` takes {spelled(times[0])}, and `validate quickstart` {spelled(times[1])}."


def _span(plugin: str, seeds: int, cpus: int) -> float:
    """From the start of the first trial to the end of the last."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p.py").write_text(plugin)
        flags = ["--policy", "p.py", "--seeds", str(seeds), "--cpus", str(cpus), "--no-trial-runs"]
        # The store is made first, so that the run does not share the cores with that.
        store = Path(folder, "capbench-results")
        Store(Location.of(store), print, create=True)
        timed([*CAPBENCH, "run", "quickstart", "--only", *flags], folder)
        trials = capbench.load(tracking_uri=store).trials
    ended = trials["diagnostics.ended"]
    return ended.max() - (ended - trials["seconds"]).min()


def two_cores() -> Iterator[Row]:
    yield Row("a CPU-bound plugin on 2 cores", _span(BUSY, 80, 2), _span(BUSY, 80, 1), 1.8, True)


def many_cpus() -> Iterator[Row]:
    seeds, cpus = 3840, 32
    work = f"{seeds:,} trials that sleep for a second, on {cpus} logical CPUs"
    yield Row(work, _span(SLEEPY, seeds, cpus), seeds, 0.9 * cpus, True)


def tuning() -> Iterator[Row]:
    """Trials of 10 rounds take no time, so what a further candidate costs is all overhead."""

    def seconds(budget: int) -> float:
        flags = ["--only", "--policy", "mp-se-sa", "--set", "horizon=10", "--no-trial-runs"]
        return fresh(
            [*CAPBENCH, "tune", "quickstart", *flags, "-o", "t.yaml", f"--budget={budget}"]
        )

    few, many = fastest(lambda: seconds(9), lambda: seconds(209), repeats=2)
    yield Row("all that is not simulation, for a candidate of `tune`", (many - few) / 200, 0.1, 1)


def expert() -> Iterator[Row]:
    """All on one core. What further seeds cost leaves start-up out."""
    few, many, count = 10_000, 110_000, 20_000

    def ours(seeds: int) -> None:
        fresh([*PC_CAPUL[:-1], "1", "--seeds", str(seeds)])

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        short, long, together, leaving = fastest(
            lambda: ours(few),
            lambda: ours(many),
            lambda: expert_trials(count, False, 1000),
            lambda: expert_trials(count, True, 4000),
            repeats=2,
        )
    finally:
        os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as folder:
        timed([*PC_CAPUL, "--seeds", str(count)], folder)
        regrets = capbench.load(tracking_uri=Path(folder, "capbench-results")).trials["regret"]
    error = regrets.std() * (2 / count) ** 0.5
    assert abs(expert_trials(count, True, 4000).mean() - regrets.mean()) < 4 * error
    work, each = "a default `pc-capul` trial through `run`, stored", (long - short) / (many - few)
    yield Row(f"{work}, against the expert", each, together / count, 2.5, True)
    yield Row(
        "the same, if the expert drops each seed as it converges", each, leaving / count, 2.5, True
    )


def many_seeds() -> Iterator[Row | str]:
    some = fresh([*PC_CAPUL, "--seeds", "100000"])
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory = timed([*PC_CAPUL, "--seeds", "1000000"], folder)
        board, board_memory = timed([*CAPBENCH, "leaderboard"], folder)
    yield Row("10 times the seeds", seconds, some, 12)
    yield (
        f"A million trials peak at {memory / 1e9:.2f} GB in the driver; their leaderboard opens in "
        f"{spelled(board)} with {board_memory / 1e9:.2f} GB."
    )


def _batches_a_second(location: Location, size: int, detailed: bool) -> float:
    setting = SettingRecord(id="s", name="s", horizon=2000, swept={}, instance={}, bounds=[])
    policy = PolicyRecord(label="p", version="v", name="p", summary="", params={})
    request = Request(
        scenario="s", description="", owner="o", spans=[], settings=[], policies=[], provenance={}
    )
    experiment = Store(location, print, create=True).experiment("s")
    entry = experiment.add_entry(request, setting, policy, {})
    rng = np.random.default_rng(0)
    rounds, arms = np.zeros(256, ROUND_ROW), np.zeros(20, ARM_ROW)
    rounds["round"], rounds["regret"], arms["arm"] = np.arange(256), rng.random(256), np.arange(20)
    tables = (rounds.tobytes(), arms.tobytes()) if detailed else ()
    batch = [
        Outcome(seed, "ok", {"regret": rng.random(), "seconds": rng.random()}, None, *tables)
        for seed in range(size)
    ]
    sent = pickle.dumps(batch)

    def write():
        for _ in range(10):
            entry.add(columns_of(pickle.loads(sent)))

    return 10 / fastest(write, repeats=3)[0]


def writer() -> Iterator[str]:
    def rates(name: str, location: Location) -> str:
        fast = 3000 * _batches_a_second(location, 3000, False)
        slow = _batches_a_second(location, 1, True)
        return (
            f"On {name} the writer takes {fast:,.0f} trials a second in batches of 3,000, "
            f"and {slow:,.0f} one at a time with their rounds and arms."
        )

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        location = Location.of(folder)
        yield rates("SQLite", location)
        with serving(location, None) as (url, _):
            yield rates("a server on loopback", Location.of(url, "served"))
