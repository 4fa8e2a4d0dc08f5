"""Copying one store's trials, requests and searches into another. Doing it again adds nothing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from capbench_tracking.measures import result_of
from capbench_tracking.records import PolicyRecord, Request, differences, spelled_seeds
from capbench_tracking.store import candidates, parts
from capbench_tracking.store.entry import NOT_MEASURED, REPLACING, StoredEntry
from capbench_tracking.store.experiment import FINISHED, READY, Experiment
from capbench_tracking.store.runs import KIND, Run
from capbench_tracking.store.values import PARENT, NewRun


def _of_entry(entry: StoredEntry, request: Request, policy: PolicyRecord) -> Iterator[str]:
    trials = entry.read("trials")
    if len(lost := np.setdiff1d(request.seeds, trials["seed"])):
        yield f"the trials of the seeds {spelled_seeds(lost)[:80]}"
    trials = trials[(trials["status"] == "ok") & trials["seed"].isin(request.seeds)]
    for table in ("rounds", "arms"):
        if len(lost := entry.lacking(table, trials, request.seeds)):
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
        settings = request.settings if FINISHED in run.tags else []
        for setting, policy in ((s, p) for s in settings for p in request.policies_on(s.id)):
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


_TABLES: tuple[parts.Table, ...] = ("rounds", "arms", "metrics", "trials")
_ELSEWHERE = "To keep both, merge into another --project."


@dataclass
class Merged:
    """What came in, and what did not, in sentences."""

    trials: int = 0
    requests: int = 0
    left_behind: list[str] = field(default_factory=list)


def _copy(run: Run, into: Experiment, paths: Iterable[str], parent: Run | None = None) -> Run:
    """Copy a run with its owner, time, tags and parameters. It counts only once it is whole."""
    tags = {key: value for key, value in run.tags.items() if not key.startswith(REPLACING)}
    last = {READY: tags.pop(READY)} if READY in tags else {}
    if parent:
        tags[PARENT] = parent.id
    new = NewRun(
        run.name,
        tags=tags,
        last=last,
        params=run.params,
        metrics=run.metrics if run.tags[KIND] == "candidate" else {},  # The rest are derived.
        files={path: run.get(path) for path in paths},
        status="FAILED" if run.status == "FAILED" else "FINISHED",
        started=run.started,
    )
    (copy,) = into.add_children(parent, [new]) if parent else into.add_runs([new])
    return copy


def _disagreement(theirs: StoredEntry, ours: StoredEntry, version: str) -> str | None:
    """Why two stores' trials of one version cannot be of the same policy, if they cannot."""
    tables = (entry.read("trials").query("status == 'ok'") for entry in (ours, theirs))
    mine, other = (t.assign(result=result_of(t)) for t in tables)
    both = mine.merge(other[["seed", "result"]], on="seed", suffixes=("", "_theirs"))
    clashes = both[(both["result"] - both["result_theirs"]).abs() > 1e-9 * both["result"].abs()]
    if len(clashes):
        first = clashes.iloc[0]
        return (
            f"differs on the seeds {spelled_seeds(clashes['seed'])[:80]}. Seed {first['seed']} has "
            f"the {'value' if pd.isna(first['regret']) else 'regret'} {first['result']:,.12g} "
            f"here, and {first['result_theirs']:,.12g} there"
        )
    here, there = ours.libraries(version), theirs.libraries(version)
    for name in (name for name in here if there.get(name, here[name]) != here[name]):
        return f"ran with {name} {here[name]} here, and with {there[name]} there"
    return None


def _copy_files(theirs: StoredEntry, ours: StoredEntry) -> None:
    home = {path: run for run in ours.runs for path in run.all_paths()}
    for run in theirs.runs:
        paths = run.all_paths()
        for path in sorted(paths, key=lambda path: path.startswith("trials/")):  # trials go last
            table = next((name for name in _TABLES if path.startswith(f"{name}/")), None)
            content = run.get(path)
            if table and parts.decode(table, content, path) is None:
                continue  # `gaps_in` reports it
            own = home[path].get(path) if path in home else None
            # A kill may have cut ours short. Only a part's name vouches for their content.
            if own is None or (own != content and (table or content.startswith(own))):
                home.get(path, ours.run).put({path: content})
        ours.run.log(
            tags={k: v for k, v in run.tags.items() if k.startswith(REPLACING) and v in paths}
        )


def _other_worlds(theirs: Experiment, ours: Experiment) -> bool:
    """Whether one setting's environment gave other results there, by the requests' probes."""
    here = {key: probe for request in ours.requests() for key, probe in request.probes.items()}
    pairs = (
        (probe, here[key])
        for request in theirs.requests()
        for key, probe in request.probes.items()
        if key in here and probe["trial/rounds"] == here[key]["trial/rounds"]
    )
    return any(differences(*pair) for pair in pairs)


def _copy_searches(theirs: Experiment, ours: Experiment) -> None:
    def identity(run: Run) -> tuple[str, str]:
        return run.tags[candidates.KEY], run.tags.get("capbench.version", "")

    searches = {identity(run)[0]: run for run in ours.runs({KIND: "tuning"})}
    for run in theirs.runs({KIND: "tuning"}):
        if identity(run)[0] not in searches:
            searches[identity(run)[0]] = _copy(run, ours, run.all_paths())
    known = {identity(run) for run in ours.runs({KIND: "candidate"}) if READY in run.tags}
    for run in theirs.runs({KIND: "candidate"}):
        search = searches.get(identity(run)[0])
        if search and READY in run.tags and identity(run) not in known:
            _copy(run, ours, run.all_paths(), search)


def merge(theirs: Experiment, ours: Experiment, advance: Callable[[int], None]) -> Merged:
    """Entries go first, so that no request stands there without its trials."""
    if _other_worlds(theirs, ours):
        why = "Nothing came in: an environment of the same source gives other results there."
        return Merged(left_behind=[f"{why} {_ELSEWHERE}"])
    merged = Merged(left_behind=[f"The source has lost {gap}." for gap in gaps_in(theirs)])
    events = theirs.events()
    if merged.left_behind and not events:
        merged.left_behind = [
            "Its database is there, but not its files. Put the server's --artifacts-destination "
            "beside the database, or merge from the running server."
        ]
        return merged
    for key, entry in theirs.entries().items():
        own = ours.entry_or_new(key, partial(_copy, entry.run, ours, []))
        if clash := _disagreement(entry, own, key[1]):
            tags = own.run.tags
            who = f"{tags.get('mlflow.runName')} on {tags.get('setting', 'a setting')}"
            merged.left_behind.append(f"{who} {clash}. None of its trials came in. {_ELSEWHERE}")
        else:
            is_new = ~entry.read("trials")["seed"].isin(own.read("trials")["seed"])
            _copy_files(entry, own)
            merged.trials += int(is_new.sum())
        advance(1)
    with ours.connection.locked():
        known = {(run.started, event.to_json()) for run, event in ours.events()}
        for run, event in events:
            if (run.started, event.to_json()) not in known:
                _copy(run, ours, run.all_paths())
                known.add((run.started, event.to_json()))
                merged.requests += 1
        _copy_searches(theirs, ours)
        ours.close_leftovers()
    return merged
