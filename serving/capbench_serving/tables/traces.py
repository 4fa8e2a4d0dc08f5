"""A trace: when each request arrived, and how large it was."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from capbench import InputError
from capbench_serving.arrays import Floats
from capbench_serving.tables.cells import decimal_mark, instants, numbers
from capbench_serving.tables.table import Table, key, read_tables
from capbench_serving.tables.text import listed

_TIMES = [
    key(stem + unit)
    for stem in ("timestamp", "time", "start", "start time", "arrival", "arrived at")
    for unit in ("", " s", " (s)", " seconds", " ms", " (ms)", " us", " ns")
] + ["seconds"]
_SIZES = ("size", "GeneratedTokens", "output_length", "output_tokens", "Response tokens")


def read_trace(file: str | Path) -> tuple[Floats, Floats | None]:
    """The requests in a table with a row for each, such as Azure's or Mooncake's traces.

    The times are in the column ``timestamp``, ``time``, ``start`` or ``arrival``: dates, Unix
    times, or numbers under a name that ends in their unit, as ``time_ms``. The sizes are in
    ``size``, ``GeneratedTokens``, ``output_length`` or ``output_tokens``.

    Returns:
        The rising seconds since the first request, and the sizes scaled to a mean of 1, or None.

    Raises:
        InputError: if the file cannot be read so. The message has the line.
    """
    table = _only_table(Path(file))
    unit = "ms" if table.has("input_length") and table.has("output_length") else None  # Mooncake's
    clocks = [table.column(name) for name in dict.fromkeys(_TIMES) if table.has(name)]
    if len(clocks) > 1:
        raise InputError(f"{table.source}: {listed(clocks)} could each be the time. Rename one")
    times = instants(table, clocks[0], None, unit).to_numpy()
    if len(np.unique(times)) < 2:
        raise InputError(f"{table.source}: a trace needs requests at two times or more")
    order = np.argsort(times, kind="stable")
    times = _spread_over_ticks(times[order])
    if not (name := next(filter(table.has, _SIZES), None)):
        return times, None
    sizes = numbers(table, name, decimal_mark(table, [name]))
    table.refuse(name, (sizes < 0) | (sizes.max() == 0), "{} is no size above 0")
    return times, (sizes / sizes.mean()).to_numpy()[order]


def _only_table(path: Path) -> Table:
    """A header may be repeated, as in files that were joined."""

    def lacking(keys: set[str]) -> list[str]:
        return [""] if keys.isdisjoint(_TIMES) else []

    unknown = "has no column of times, such as timestamp or time_s."
    left_out: list[str] = []
    tables = read_tables(path, lacking, unknown, left_out)
    if left_out or len({(table.sheet, *map(key, table.cells)) for table in tables}) > 1:
        raise InputError(f"{path}: holds several tables, and a trace is one")
    return replace(tables[0], cells=pd.concat(table.cells for table in tables))


def _spread_over_ticks(times: Floats) -> Floats:
    """A coarse clock makes false bursts, so the requests of one tick are spread over that tick."""
    distinct, counts = np.unique(times, return_counts=True)
    gaps = np.diff(distinct)
    tick = np.median(gaps) if len(times) >= 2 * len(distinct) else gaps.min()
    steps = np.minimum(np.append(gaps, tick), tick) / counts
    place_in_tick = np.arange(len(times)) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray(times + place_in_tick * np.repeat(steps, counts))
