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

from capbench_tracking.records import PolicyRecord, Request, SettingRecord
from capbench_tracking.store.location import Location
from capbench_tracking.store.store import Store

RNG = np.random.default_rng(0)
OFFERS = ((n % 20, range(10 * n, 10 * n + 10)) for n in itertools.count())


def current():
    from capbench.execution.ray.outbox import Outbox
    from capbench.execution.tasks import Batch, Outcome, TrialStatus
    from capbench.runs.writer import columns_of
    from capbench_tracking.measures import ARM_ROW, ROUND_ROW

    def outcome(seed):
        rounds, arms = np.zeros(256, ROUND_ROW), np.zeros(20, ARM_ROW)
        rounds["round"], rounds["regret"], arms["arm"] = np.arange(256), RNG.random(256), range(20)
        values = {"regret": 1.0}
        return Outcome(seed, TrialStatus.OK, values, None, rounds.tobytes(), arms.tobytes())

    def offer():
        for task, seeds in OFFERS:
            outbox.put(Batch(task, [*seeds], [*map(outcome, seeds)]))

    outbox = Outbox()
    threading.Thread(target=offer, daemon=True).start()
    while True:
        batch = pickle.loads(pickle.dumps(outbox.get()))
        yield batch.task, columns_of(batch.outcomes)


def released():
    from capbench.backends.work import Outcome
    from capbench.runs.targets import tables_of

    def outcome(seed):
        rounds = {"round": np.arange(256), "regret": RNG.random(256)}
        return Outcome(seed, "ok", 1.0, details={"rounds": rounds, "arms": {"arm": np.arange(20)}})

    for task, seeds in OFFERS:
        yield task, tables_of(pickle.loads(pickle.dumps([*map(outcome, seeds)])))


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
    start, count = time.perf_counter(), 0
    for task, tables in {"current": current, "released": released}[which]():
        entries[task].add(tables)
        count += len(tables["trials"]["seed"])
        if (seconds := time.perf_counter() - start) > 8:
            print(count / seconds)
            break
