"""What a store should hold and does not. A merge must not pass over that in silence."""

from collections.abc import Iterator

import numpy as np

from capbench_tracking.records import DETAILED_SEEDS, PolicyRecord, Request, spelled_seeds
from capbench_tracking.store.entry import NOT_MEASURED, Entry
from capbench_tracking.store.experiment import Experiment

_FINISHED = "mlflow.loggedArtifacts"  # a request gets this tag with its leaderboard


def _of_entry(entry: Entry, request: Request, policy: PolicyRecord) -> Iterator[str]:
    trials = entry.read("trials")
    if len(lost := np.setdiff1d(request.seeds, trials["seed"])):
        yield f"the trials of the seeds {spelled_seeds(lost)[:80]}"
    trials = trials[(trials["status"] == "ok") & trials["seed"].isin(request.seeds)]
    detailed = np.intersect1d(trials["seed"], request.seeds[:DETAILED_SEEDS])
    for table in ("rounds", "arms"):
        if len(lost := np.setdiff1d(detailed, entry.read(table)["seed"])):
            yield f"the {table} of the seeds {spelled_seeds(lost)[:80]}"
    for column, measured in entry.measured(trials, request.metrics).items():
        if (measured["error"] == NOT_MEASURED).any():
            yield f"values of {column}"
    source = policy.item.get("name", "").partition(":")[0]
    if source.startswith("source/") and not any(run.all_paths("source") for run in entry.runs):
        yield "the policy's source"


def gaps_in(experiment: Experiment) -> list[str]:
    """Files that are damaged, and what finished requests stored that is no longer there."""
    events, entries, found = experiment.events(), experiment.entries(), list[str]()
    found += (
        f"the record of the {run.tags.get('mlflow.runName')} (run {run.id})"
        for run, event in experiment.known_events()
        if event is None
    )
    seen, next_began = set(), np.inf
    for run, request in events:
        if not isinstance(request, Request):
            continue
        pairs = [(s, p) for s in request.settings for p in request.policies]
        for setting, policy in pairs if _FINISHED in run.tags else ():
            entry = entries.get((setting.id, policy.version))
            asked = entry, repr((request.spans, request.metrics))
            # An entry that a later request made has replaced one that somebody deleted.
            if entry is not None and entry.run.started < next_began and asked not in seen:
                seen.add(asked)
                where = f"of {policy.label} on {setting.name}"
                found += (f"{gap} {where}" for gap in _of_entry(entry, request, policy))
        next_began = run.started
    found += (f"the part {path}" for entry in entries.values() for path in sorted(entry.damage))
    return list(dict.fromkeys(found))
