"""Prints how many trials a second the writer stores at a tracking URI, in this or the last release.

A large cluster is played by a thread that offers made-up batches as fast as they are taken. Each
has ten trials, as a second of trials of 0.1 s gives, of one of 20 entries.
"""

import itertools
import pickle
import sys
import threading
import time

import numpy as np

from capbench.execution.tasks import Batch, Outcome
from capbench.runs.writer import columns_of
from capbench_tracking.measures import ARM_ROW, ROUND_ROW
from capbench_tracking.records import PolicyRecord, Request, SettingRecord
from capbench_tracking.store.location import Location
from capbench_tracking.store.store import Store

RNG = np.random.default_rng(0)
OFFERS = ((n % 20, range(10 * n, 10 * n + 10)) for n in itertools.count())


def _tables() -> tuple[bytes, bytes]:
    """Return the rounds and the arms of one made-up trial."""
    rounds = np.zeros(256, ROUND_ROW)
    rounds["round"] = np.arange(256)
    rounds["regret"] = RNG.random(256)
    arms = np.zeros(20, ARM_ROW)
    arms["arm"] = np.arange(20)
    return rounds.tobytes(), arms.tobytes()


def _offer(put, status) -> None:
    """Start a thread that puts batches for ever."""

    def offer():
        for task, seeds in OFFERS:
            outcomes = [Outcome(seed, status, {"regret": 1.0}, None, *_tables()) for seed in seeds]
            put(Batch(task, list(seeds), outcomes))

    threading.Thread(target=offer, daemon=True).start()


def current():
    from capbench.execution.ray.outbox import Outbox
    from capbench.execution.tasks import TrialStatus

    outbox = Outbox()
    _offer(outbox.put, TrialStatus.OK)
    while True:
        yield outbox.get()


def released():
    from capbench.execution.ray.driver import Outbox

    outbox = Outbox()
    _offer(lambda batch: outbox.put("event", batch), "ok")
    while True:
        _, batch = outbox.get()
        yield batch


if __name__ == "__main__":
    uri, which = sys.argv[1:]
    experiment = Store(Location.of(uri), print, create=True).experiment(which)
    setting = SettingRecord(id="s", name="s", horizon=2000, swept={}, instance={}, bounds=[])
    request = Request(
        scenario="s", description="", owner="o", spans=[], settings=[], policies=[], provenance={}
    )
    policies = (
        PolicyRecord(label="p", version=f"v{n}", name="p", summary="", params={}) for n in range(20)
    )
    entries = [experiment.add_entry(request, setting, policy, {}) for policy in policies]
    start = time.perf_counter()
    trials = 0
    for sent in {"current": current, "released": released}[which]():
        batch = pickle.loads(pickle.dumps(sent))  # as between Ray's driver and the run
        entries[batch.task].add(columns_of(batch.outcomes))
        trials += len(batch.outcomes)
        seconds = time.perf_counter() - start
        if seconds > 8:
            print(trials / seconds)
            break
