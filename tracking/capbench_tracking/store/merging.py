"""Copying one store's trials and requests into another. Doing it again adds nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from capbench_tracking.records import spelled_seeds
from capbench_tracking.store import parts
from capbench_tracking.store.entry import REPLACING, Entry
from capbench_tracking.store.experiment import READY, Experiment
from capbench_tracking.store.runs import Run

_TABLES: tuple[parts.Table, ...] = ("rounds", "arms", "metrics", "trials")  # trials go last


@dataclass
class Merged:
    """What came in, and each disagreement as a sentence."""

    trials: int = 0
    requests: int = 0
    disagreements: list[str] = field(default_factory=list)


def _copy(run: Run, into: Experiment, paths: Iterable[str]) -> Run:
    """A run with its owner, time, tags and parameters. It counts only once it is whole."""
    tags = {k: v for k, v in run.tags.items() if k != READY and not k.startswith(REPLACING)}
    copy = Run.create(into.connection, into.id, tags.get("mlflow.runName", ""), tags, run.started)
    for path in paths:
        copy.put({path: run.get(path)})
    copy.log(params=run.params, tags={READY: run.tags[READY]} if READY in run.tags else {})
    copy.finish()
    return copy


def _keep_ours(entry: Entry, seeds: pd.Series, after: int) -> None:
    """Write some trials again, so that they are newer than any that come in."""
    tables = {table: entry.read(table) for table in _TABLES}
    own = {t: rows[rows["seed"].isin(seeds)].drop(columns="written") for t, rows in tables.items()}
    entry.add(
        {t: dict(rows.items()) for t, rows in own.items() if len(rows)}, replacing=True, after=after
    )


def _merge_entry(theirs: Entry, ours: Entry, merged: Merged) -> None:
    before, coming = ours.read("trials"), theirs.read("trials")
    both = before.merge(coming, on="seed", suffixes=("", "_theirs")).query(
        "status == 'ok' and status_theirs == 'ok'"
    )
    if len(
        clashes := both[(both["regret"] - both["regret_theirs"]).abs() > 1e-12 * both["regret"]]
    ):
        first, tags = clashes.iloc[0], ours.run.tags
        who = f"{tags.get('mlflow.runName')} on {tags.get('setting', 'a setting')}"
        merged.disagreements.append(
            f"{who} differs on the seeds {spelled_seeds(clashes['seed'])[:80]}. "
            f"Seed {first['seed']} has the regret {first['regret']:,.12g} here, "
            f"and {first['regret_theirs']:,.12g} there. Ours are kept."
        )
        if (clashes["written_theirs"] >= clashes["written"]).any():
            _keep_ours(ours, clashes["seed"], int(clashes["written_theirs"].max()))
    home = {path: run for run in ours.runs for path in run.all_paths()}
    for run in theirs.runs:
        paths = run.all_paths()
        for path in sorted(paths, key=lambda path: path.startswith("trials/")):
            table, content = (
                next((t for t in _TABLES if path.startswith(f"{t}/")), None),
                run.get(path),
            )
            if table and parts.decode(table, content, path) is None:
                continue  # reading the source has said so
            own = home[path].get(path) if path in home else None
            # A kill may have cut ours short. Only a part's name vouches for their content.
            if own is None or (own != content and (table or content.startswith(own))):
                home.get(path, ours.run).put({path: content})
        ours.run.log(
            tags={k: v for k, v in run.tags.items() if k.startswith(REPLACING) and v in paths}
        )
    merged.trials += int((~coming["seed"].isin(before["seed"])).sum())


def merge(theirs: Experiment, ours: Experiment, advance: Callable[[int], None]) -> Merged:
    """Entries go first, so that no request stands there without its trials."""
    merged, events, stored = Merged(), theirs.events(), ours.entries()
    for key, entry in theirs.entries().items():
        own = stored.get(key) or Entry([_copy(entry.run, ours, [])], ours.connection.notify)
        _merge_entry(entry, own, merged)
        advance(1)
    known = {(run.started, event.to_json()) for run, event in ours.events()}
    for run, event in events:
        if (run.started, event.to_json()) not in known:
            _copy(run, ours, run.all_paths())
            merged.requests += 1
    ours.close_leftovers()
    return merged
