"""What a scenario's store knows of users' plugins, in the form that a check compares."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import pandas as pd

from capbench.execution.entry import Entry
from capbench.execution.tasks import MetricValue, Outcome
from capbench.plugins.versions.code import revised
from capbench.runs.checks import ROUNDS, TRIAL
from capbench_tracking.formats.data import plain_rows
from capbench_tracking.measures import ROUND_ROW, result_of
from capbench_tracking.records import Readings, Request
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.parts import Table

Marks = Mapping[str, str]
"""A revision for each version or setting id that a source gives. One that is missing is empty."""


def _identities(request: Request) -> set[str]:
    versions = (each.version for own in (request.policies, request.metrics) for each in own)
    return {*versions, *(setting.id for setting in request.settings)}


class Past:
    """The requests and entries that were there when a run began."""

    def __init__(self, experiment: Experiment, owner: str) -> None:
        self._requests = sorted(experiment.requests(), key=lambda request: request.owner != owner)
        self._entries = cache(experiment.entries)
        self._read = cache(StoredEntry.read)

    def marks(self, identity: str) -> list[str]:
        """Its revisions: the owner's newest first, and the empty one in any case."""
        known = (r.revisions[identity] for r in self._requests if identity in r.revisions)
        return list(dict.fromkeys([*known, ""]))

    def _stored(self, entry: Entry, marks: Marks) -> StoredEntry | None:
        setting, policy = (revised(each, marks.get(each, "")) for each in entry.key)
        return self._entries().get((setting, policy))

    def seeds(self, entry: Entry, marks: Marks) -> list[int]:
        """The entry's seeds that are `ok`, or else those that were skipped."""
        if (stored := self._stored(entry, marks)) is None:
            return []
        trials = self._read(stored, "trials")
        by_status = (trials["seed"][trials["status"] == s].tolist() for s in ("ok", "skipped"))
        return next(filter(None, by_status), [])

    def _rows(self, stored: StoredEntry, table: Table, seed: int) -> pd.DataFrame:
        rows = self._read(stored, table)
        return rows[rows["seed"] == seed].drop(columns=["seed", "written"])

    def outcome(self, entry: Entry, marks: Marks, seed: int) -> Outcome | None:
        """A stored trial, as playing the entry would give it. None if it is not done."""
        stored = self._stored(entry, marks)
        if stored is None or (rows := self._rows(stored, "trials", seed)).empty:
            return None
        values: dict[str, Any] = dict(zip(rows.columns, plain_rows(rows)[0], strict=True))
        status, error = values.pop("status"), values.pop("error")
        if status not in ("ok", "skipped"):
            return None
        versions = {p.version: revised(p.version, marks.get(p.version, "")) for p in entry.plugins}
        measured = self._rows(stored, "metrics", seed).set_index("metric")
        measured = measured[(measured["regret"] == result_of(values)) & measured["error"].isna()]
        found = {v: None if pd.isna(x) else x for v, x in measured["value"].items()}
        rounds = self._rows(stored, "rounds", seed).to_records(index=False).astype(ROUND_ROW)
        metrics = {own: MetricValue(found[v]) for own, v in versions.items() if v in found}
        libraries = {
            own: dict(stored.libraries(version) or self._first_libraries(version))
            for own, version in versions.items()
        }
        # An empty value may be of a measure that the release which stored it did not have.
        values = {name: value for name, value in values.items() if value is not None}
        return Outcome(seed, status, values, error, rounds.tobytes(), b"", metrics, libraries)

    def _first_libraries(self, identity: str) -> dict[str, str]:
        """Parts of 13ca22b name no libraries, but the request that they were played for does."""
        first = (r for r in reversed(self._requests) if identity in _identities(r))
        request = next(first, None)
        return request.libraries if request and not request.revisions else {}

    def probe(self, entry: Entry, marks: Marks) -> Readings:
        """What the probe gave on a setting, with each metric under the version of its source."""
        setting = revised(entry.setting.id, marks.get(entry.setting.id, ""))
        records = [
            request.probes[setting] for request in self._requests if setting in request.probes
        ]
        if not records:
            return {f"{TRIAL}/library {n}": v for n, v in self._first_libraries(setting).items()}
        alike = [record for record in records if record[ROUNDS] == records[0][ROUNDS]]
        merged = {key: value for record in reversed(alike) for key, value in record.items()}
        return renamed(merged, {v: own for own, v in metric_versions(entry, marks).items()})


def metric_versions(entry: Entry, marks: Marks) -> dict[str, str]:
    """Each metric's revised version, by the version of its source."""
    return {m.version: revised(m.version, marks.get(m.version, "")) for m in entry.metrics}


def renamed(readings: Readings, versions: Mapping[str, str]) -> Readings:
    """A trial's own readings, and those of some metrics under other versions."""
    names = {TRIAL: TRIAL, **versions}
    parts = ((*key.split("/", 1), value) for key, value in readings.items())
    return {f"{names[owner]}/{name}": value for owner, name, value in parts if owner in names}
