"""An entry in the store: one version of a policy on one setting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from capbench_tracking.measures import result_of
from capbench_tracking.records import DETAILED_SEEDS, MetricRecord, Seeds
from capbench_tracking.store import parts
from capbench_tracking.store.parts import Table
from capbench_tracking.store.runs import Run

NOT_MEASURED = "it was run without this version of the metric. Run it again"
REPLACING = "capbench.replacing."


def _lost(run: Run, present: set[str]) -> list[str]:
    return [p for key, p in run.tags.items() if key.startswith(REPLACING) and p not in present]


class StoredEntry:
    """Writers on several machines may each make a run for it. The oldest carries its summary."""

    def __init__(self, runs: list[Run], notify: Callable[[str], None]) -> None:
        self.runs = runs
        self.damage: set[str] = set()  # what reading had to pass over, and nothing replaces
        self._notify = notify
        self._parts: dict[str, pa.Table | None] = {}  # of trials; a part never changes

    @property
    def run(self) -> Run:
        return min(self.runs, key=lambda run: (run.started, run.id))

    def add(
        self,
        tables: Mapping[Table, Mapping[str, Any]],
        *,
        replacing: bool = False,
        libraries: parts.Libraries | None = None,
    ) -> None:
        """Add a batch. Its trials go last, so a stored trial never lacks its rounds and arms."""
        files = {}
        for table in sorted(tables, key=lambda table: table == "trials"):
            name, content = parts.encode(table, tables[table], libraries)
            files[f"{table}/{name}"] = content
        self.run.put(files)
        if replacing:
            # If this part went missing, older rows would come back unless we knew of it.
            self.run.log(tags={f"{REPLACING}{name.partition('-')[0]}": f"trials/{name}"})

    def read(self, table: Table) -> pd.DataFrame:
        """All that is stored now, merged."""
        known = self._parts if table == "trials" else {}
        found, damaged = [], []
        for run in self.runs:
            for path in filter(lambda path: path.endswith(".parquet"), run.paths(table)):
                if path not in known:
                    known[path] = parts.decode(table, run.get(path), path)
                if known[path] is None:
                    damaged.append((run, path))
                else:
                    found.append(known[path])
        rows = parts.merge(table, found)
        if table == "trials":
            damaged += [(run, path) for run in self.runs for path in _lost(run, set(known))]
        for run, path in damaged:
            if name := parts.name_of(path):
                # It may have replaced these rows, as `--force` does, so they cannot stand for it.
                within = rows["seed"].between(name.first, name.last)
                rows = rows[~within | (rows["written"] > name.written)].reset_index(drop=True)
            if not name or not {name.first, name.last} <= set(rows["seed"].unique()):
                self.damage.add(path)
                self._notify(f"Passing over the damaged part {path} of run {run.id}.")
        return rows

    def libraries(self, version: str) -> Mapping[str, str]:
        """Those that a plugin imported, by the newest part that `read` has met and that says."""
        read = (part for _, part in sorted(self._parts.items(), reverse=True) if part is not None)
        return next(filter(None, (parts.libraries_of(part).get(version) for part in read)), {})

    def measured(
        self, trials: pd.DataFrame, metrics: Sequence[MetricRecord]
    ) -> dict[str, pd.DataFrame]:
        """By column, each metric's `value` and `error` for some trials, row by row."""
        stored, found = self.read("metrics") if metrics else None, {}
        for metric in metrics:
            assert stored is not None
            own = stored[stored["metric"] == metric.version]
            played = trials[["seed"]].assign(regret=result_of(trials))
            rows = played.merge(own, "left", ["seed", "regret"]).set_axis(trials.index)
            lacking = rows["metric"].isna() & (trials["status"] == "ok")
            found[metric.column] = rows.assign(error=rows["error"].mask(lacking, NOT_MEASURED))
        return found

    def done(self, seeds: Seeds, metrics: Sequence[MetricRecord]) -> Seeds:
        """Those of a request's seeds that need not be played again."""
        trials = self.read("trials")
        is_done = trials["status"].isin(["ok", "skipped"])
        for measured in self.measured(trials, metrics).values():
            is_done &= measured["error"].isna()
        lacking = [self.lacking(table, trials, seeds) for table in ("rounds", "arms")]
        return np.setdiff1d(np.intersect1d(seeds, trials["seed"][is_done]), np.union1d(*lacking))

    def lacking(self, table: Table, trials: pd.DataFrame, seeds: Seeds) -> Seeds:
        """Those of a request's seeds whose rounds or arms are not there, as after damage."""
        wanted = np.intersect1d(trials["seed"][trials["status"] == "ok"], seeds[:DETAILED_SEEDS])
        return np.setdiff1d(wanted, self.read(table)["seed"].unique())
