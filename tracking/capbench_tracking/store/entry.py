"""An entry in the store: one version of a policy on one setting."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from capbench_tracking.store import parts
from capbench_tracking.store.parts import Table
from capbench_tracking.store.runs import Run


class Entry:
    """Writers that start at once may each make a run for it. The oldest carries its summary."""

    def __init__(self, runs: list[Run], notify: Callable[[str], None]) -> None:
        self.runs = runs
        self._notify = notify
        self._parts: dict[str, pa.Table | None] = {}  # of trials; a part never changes

    @property
    def run(self) -> Run:
        return min(self.runs, key=lambda run: (run.started, run.id))

    def add(self, tables: Mapping[Table, Mapping[str, Any]]) -> None:
        """Add a batch. Its trials go last, so a stored trial never lacks its rounds and arms."""
        files = {}
        for table in sorted(tables, key=lambda table: table == "trials"):
            name, content = parts.encode(table, tables[table])
            files[f"{table}/{name}"] = content
        self.run.put(files)

    def read(self, table: Table) -> pd.DataFrame:
        """All that is stored now, merged."""
        known = self._parts if table == "trials" else {}
        found = []
        for run in self.runs:
            for path in run.paths(table):
                if not path.endswith(".parquet"):
                    continue
                if path not in known:
                    known[path] = parts.decode(run.get(path), path)
                    if known[path] is None:
                        self._notify(f"Passing over the damaged part {path} of run {run.id}.")
                found.append(known[path])
        return parts.merge(table, [part for part in found if part is not None])
