"""The Parquet parts that are the record of an entry: their columns, and how they merge."""

import hashlib
import io
import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from capbench_tracking.measures import ARM_ROW, MEASURES, ROUND_ROW, with_note
from capbench_tracking.records import FORMAT, check_format

Table = Literal["trials", "rounds", "arms", "metrics"]

Libraries = Mapping[str, Mapping[str, str]]
"""By a plugin's version, the version of each library that it imported where it was played."""

_LIBRARIES = "capbench.libraries"
_INT, _FLOAT = pa.int64(), pa.float64()
_TYPES = {bool: pa.bool_(), int: _INT, float: _FLOAT}
_MEASURED = {measure.column: _TYPES[measure.kind] for measure in MEASURES}
_OUTCOME = {name: _MEASURED.get(name, pa.string()) for name in with_note([*_MEASURED], "error")}
_WHOLE = ("round", "arm", "capacity", "best_plays", "convergence_time")


def _columns(row: np.dtype[Any]) -> dict[str, Any]:
    return {name: _INT if name in _WHOLE else _FLOAT for name in row.names or ()}


COLUMNS: dict[Table, dict[str, Any]] = {
    "trials": {"seed": _INT, "status": pa.string(), **_OUTCOME},
    "rounds": {"seed": _INT, **_columns(ROUND_ROW)},
    "arms": {"seed": _INT, **_columns(ARM_ROW)},
    # `metric` is a version. `regret`, or the value of a trial that has none, ties a metric to the
    # trial that it was measured on.
    "metrics": {
        "seed": _INT,
        "metric": pa.string(),
        "value": _FLOAT,
        "regret": _FLOAT,
        "error": pa.string(),
    },
}
# The columns that a part of the first release has beside `seed`. It has no checksum.
_FIRST_RELEASE = {
    "trials": "status regret converged convergence_time optimal_from wrong_capacities best_value "
    "seconds error",
    "rounds": "round regret lower upper",
    "arms": "arm capacity utility best_plays lower upper convergence_time",
}
_KEYS = {"trials": [], "rounds": ["round"], "arms": ["arm"], "metrics": ["metric"]}
_EMPTY = {
    t: pa.schema({**columns, "written": _INT}).empty_table() for t, columns in COLUMNS.items()
}
_NULLABLE = {_INT: pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def encode(
    table: Table, columns: Mapping[str, Any], libraries: Libraries | None = None
) -> tuple[str, bytes]:
    """A new part's unique file name and its content. NaN and None are stored as empty."""
    written = time.time_ns()
    arrays = {
        name: pa.array(values, from_pandas=True).cast(COLUMNS[table].get(name, _FLOAT))
        for name, values in columns.items()
    }
    arrays["written"] = pa.array(np.full(len(columns["seed"]), written))
    content = io.BytesIO()
    about = {"capbench.format": str(FORMAT), _LIBRARIES: json.dumps(libraries or {})}
    data = pa.table(arrays, metadata=about)
    pq.write_table(data, content, compression="zstd")
    span = f"{np.min(columns['seed'])}_{np.max(columns['seed'])}"
    return f"{written}-{span}-{checksum(content.getvalue())}.parquet", content.getvalue()


def libraries_of(part: pa.Table) -> Libraries:
    found: Libraries = json.loads(part.schema.metadata.get(_LIBRARIES.encode(), "{}"))
    return found


def checksum(content: bytes) -> str:
    """What tells whether a file is still as it was written."""
    return hashlib.sha256(content).hexdigest()[:32]


class Name(NamedTuple):
    """What a part's file name says: when it was written, its least and greatest seed, its hash."""

    written: int
    first: int
    last: int
    checksum: str


def name_of(path: str) -> Name | None:
    """None for a part of the first release, whose name says only when it was written."""
    match = re.search(r"(\d+)-(\d+)_(\d+)-(\w+)\.parquet$", path)
    return match and Name(int(match[1]), int(match[2]), int(match[3]), match[4])


def decode(table: Table, content: bytes, path: str) -> pa.Table | None:
    """A part's rows, or None if it is cut short or damaged."""
    if (name := name_of(path)) and name.checksum != checksum(content):
        return None
    try:
        data = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        check_format(data.schema.metadata[b"capbench.format"].decode(), f"the part {path}")
        if name is None:  # with no checksum, all we can do is see that it is a part at all
            data.validate(full=True)
            types = {name: data.schema.field(name).type for name in data.column_names}
            names = ["seed", *_FIRST_RELEASE[table].split()]
            wanted = {name: COLUMNS[table][name] for name in names} | {"written": _INT}
            if types != dict.fromkeys(types, _FLOAT) | wanted:
                return None
            if data["seed"].null_count or data["written"].null_count:
                return None
            merge(table, [data])
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        return None
    return data


def merge(table: Table, parts: Sequence[pa.Table]) -> pd.DataFrame:
    """One trial a seed, by rising seed: an `ok` one before any other, then the newest."""
    rows = pa.concat_tables([_EMPTY[table], *parts], promote_options="default")
    seeds, written = rows["seed"].to_numpy(), rows["written"].to_numpy()
    within = [seeds, *(pd.factorize(rows[name].to_numpy(), sort=True)[0] for name in _KEYS[table])]
    is_ok = [np.asarray(pc.equal(rows["status"], "ok"), bool)] if table == "trials" else []
    order = np.lexsort([written, *is_ok, *reversed(within)])
    kept = order[np.any([np.diff(key[order], append=-1) != 0 for key in within], axis=0)]
    frame = rows.take(kept).to_pandas(types_mapper=_NULLABLE.get, use_threads=False)
    frame["seed"], frame["written"] = seeds[kept], written[kept]  # which are never empty
    return frame
