"""Copying one store's trials, requests and searches into another. Doing it again adds nothing."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from capbench_tracking.measures import result_of
from capbench_tracking.records import PolicyRecord, Request, spelled_seeds
from capbench_tracking.store import candidates, parts
from capbench_tracking.store.entry import NOT_MEASURED, REPLACING, StoredEntry
from capbench_tracking.store.experiment import FINISHED, INPUTS, READY, Experiment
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
            inputs = experiment.inputs_for(request, policy, setting)
            asked = entry, repr((request.spans, request.metrics, inputs))
            # An entry that a later request made has replaced one that somebody deleted.
            if entry is not None and entry.run.started < next_began and asked not in seen:
                seen.add(asked)
                where = f"of {policy.label} on {setting.name}"
                gaps = _of_entry(entry.played_with(inputs), request, policy)
                found += (f"{gap} {where}" for gap in gaps)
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


def _disagreement(theirs: StoredEntry, ours: StoredEntry) -> str | None:
    """Say why two stores' trials of one entry must not be mixed, if they must not.

    Trials with other inputs are never mixed, so only those with the same ones are compared.
    """
    for inputs in theirs.all_inputs():
        here = _results(ours.played_with(inputs))
        there = _results(theirs.played_with(inputs))
        both = here.merge(there[["seed", "result"]], on="seed", suffixes=("", "_theirs"))
        gaps = (both["result"] - both["result_theirs"]).abs()
        clashes = both[gaps > 1e-9 * both["result"].abs()]
        if len(clashes):
            first = clashes.iloc[0]
            column = "value" if pd.isna(first["regret"]) else "regret"
            return (
                f"differs on the seeds {spelled_seeds(clashes['seed'])[:80]}. Seed {first['seed']} "
                f"has the {column} {first['result']:,.12g} here, and "
                f"{first['result_theirs']:,.12g} there"
            )
        has_no_inputs = inputs.policy is None and inputs.environment is None
        if has_no_inputs and len(both) < min(len(here), len(there)) and _has_users_code(theirs):
            return (
                "has other seeds there, and an earlier release stored them without their inputs, "
                "so they may not be of the same policy and world"
            )
    return None


def _results(entry: StoredEntry) -> pd.DataFrame:
    trials = entry.read("trials").query("status == 'ok'")
    return trials.assign(result=result_of(trials))


def _has_users_code(entry: StoredEntry) -> bool:
    return any(run.all_paths(folder) for run in entry.runs for folder in ("source", "environment"))


def _count_new_trials(theirs: StoredEntry, ours: StoredEntry) -> int:
    """Count their trials for which we have none of the same seed and inputs."""
    new_trials: set[tuple[int, int]] = set()
    for inputs in theirs.all_inputs():
        there = theirs.played_with(inputs).read("trials")
        here = ours.played_with(inputs).read("trials")
        lacking = there[~there["seed"].isin(here["seed"])]
        new_trials.update(zip(lacking["seed"], lacking["written"], strict=True))
    return len(new_trials)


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
    """Whether the probes of requests in format 1 show that one setting was another world there."""
    here = {key: probe for request in ours.requests() for key, probe in request.probes.items()}
    for request in theirs.requests():
        for setting_id, probe in request.probes.items():
            ours_gave = here.get(setting_id, {})
            if ours_gave.get("trial/rounds") != probe["trial/rounds"]:
                continue
            if any(_differ(value, ours_gave.get(key, value)) for key, value in probe.items()):
                return True
    return False


def _differ(one: object, other: object) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return not math.isclose(one, other, rel_tol=1e-9)  # processors may round differently
    return one != other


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
        if clash := _disagreement(entry, own):
            tags = own.run.tags
            who = f"{tags.get('mlflow.runName')} on {tags.get('setting', 'a setting')}"
            merged.left_behind.append(f"{who} {clash}. None of its trials came in. {_ELSEWHERE}")
        else:
            merged.trials += _count_new_trials(entry, own)
            _copy_files(entry, own)
        advance(1)
    with ours.connection.locked():
        copies = {(run.started, event.to_json()): run for run, event in ours.events()}
        for run, event in events:
            copy = copies.get((run.started, event.to_json()))
            if copy is None:
                copies[run.started, event.to_json()] = _copy(run, ours, run.all_paths())
                merged.requests += 1
            elif INPUTS in run.tags and run.tags[INPUTS] not in copy.paths("inputs"):
                assert isinstance(event, Request)  # it was still running when it was copied
                ours.set_inputs(copy, theirs.inputs_of(event))
        _copy_searches(theirs, ours)
        ours.close_leftovers()
    return merged
