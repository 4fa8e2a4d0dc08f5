"""What a scenario's record has lost: damaged files, and results of finished requests."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from capbench_tracking.records import PolicyRecord, Request, spelled_seeds
from capbench_tracking.store.entry import NOT_MEASURED, StoredEntry
from capbench_tracking.store.experiment import FINISHED, EntryKey, Experiment, entries_asked_by


def _gaps_in_entry(entry: StoredEntry, request: Request, policy: PolicyRecord) -> Iterator[str]:
    """Yield what an entry must have had when a request finished, and has no longer."""
    trials = entry.read("trials")
    lost_seeds = np.setdiff1d(request.seeds, trials["seed"])
    if len(lost_seeds):
        yield f"the trials of the seeds {spelled_seeds(lost_seeds)[:80]}"
    trials = trials[(trials["status"] == "ok") & trials["seed"].isin(request.seeds)]
    for table in ("rounds", "arms"):
        lost_seeds = entry.lacking(table, trials, request.seeds)
        if len(lost_seeds):
            yield f"the {table} of the seeds {spelled_seeds(lost_seeds)[:80]}"
    for column, measured in entry.measured(trials, request.metrics).items():
        if (measured["error"] == NOT_MEASURED).any():
            yield f"values of {column}"
    had_source = policy.item.get("name", "").startswith("source/")
    if had_source and not any(run.all_paths("source") for run in entry.runs):
        yield "the policy's source"


def _finished_requests(experiment: Experiment) -> Iterator[tuple[Request, float]]:
    """Yield each request that ran to its end, with the time at which the next one began."""
    next_began = math.inf
    for run, event in experiment.events():
        if isinstance(event, Request):
            if FINISHED in run.tags:
                yield event, next_began
            next_began = run.started


def _gaps_in_results(
    experiment: Experiment, entries: Mapping[EntryKey, StoredEntry]
) -> Iterator[str]:
    checked = set()  # Most requests ask the same of an entry as an earlier one.
    for request, next_began in _finished_requests(experiment):
        for setting, policy in entries_asked_by(request):
            entry = entries.get((setting.id, policy.version))
            # Somebody deleted the request's entry if there is none, or if a later request made it.
            if entry is None or entry.run.started >= next_began:
                continue
            inputs = experiment.inputs_for(request, policy, setting)
            demand = (entry, repr((request.spans, request.metrics, inputs)))
            if demand in checked:
                continue
            checked.add(demand)
            for gap in _gaps_in_entry(entry.played_with(inputs), request, policy):
                yield f"{gap} of {policy.label} on {setting.name}"


def gaps_in(experiment: Experiment) -> list[str]:
    """Return a phrase for each thing that a record has lost, such as "the part PATH"."""
    entries = experiment.entries()
    # This comes first, since it is reading the events and the parts that reveals their damage.
    in_results = list(_gaps_in_results(experiment, entries))
    gaps = [
        f"the record of the {run.name} (run {run.id})"
        for run, event in experiment.known_events()
        if event is None
    ]
    gaps += in_results
    for entry in entries.values():
        gaps += [f"the part {path}" for path in sorted(entry.damage)]
    return list(dict.fromkeys(gaps))
