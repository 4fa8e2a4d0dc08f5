"""Runs straight from and to MLflow's tables, for a store with no server.

Its client takes a transaction for each call, and builds an object for each value that it reads.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sql

from capbench_tracking.store import private_api
from capbench_tracking.store.values import Found, NewRun

_RUNS, _TAGS, _PARAMS = map(private_api.table, ("Run", "Tag", "Param"))
_METRICS, _LATEST = map(private_api.table, ("Metric", "LatestMetric"))


def search(
    engine: Any, experiment: str, tags: Mapping[str, str], status: str | None
) -> list[Found]:
    """The runs that match."""
    runs = _RUNS.c
    wanted = [runs.experiment_id == int(experiment), runs.lifecycle_stage == "active"]
    wanted += [runs.status == status] if status else []
    for key, value in tags.items():
        own = _TAGS.alias().c
        wanted.append(
            sql.exists().where(own.run_uuid == runs.run_uuid, own.key == key, own.value == value)
        )
    heads = sql.select(runs.run_uuid, runs.artifact_uri, runs.start_time, runs.status)
    tagged = sql.select(_TAGS.c.run_uuid, _TAGS.c.key, _TAGS.c.value).select_from(_RUNS.join(_TAGS))
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    with engine.connect() as connection:
        matching = connection.execute(heads.where(*wanted)).all()
        for run, key, value in connection.execute(tagged.where(*wanted)).all() if matching else ():
            found[run][key] = value
    return [
        Found(run, uri, start, state, found[run])
        for run, uri, start, state in matching
        if run in found or not tags
    ]


def insert(engine: Any, experiment: str, runs: Sequence[tuple[Found, NewRun]], now: int) -> None:
    """Add finished runs in one transaction. Doing it again adds nothing."""
    unused = dict.fromkeys(("source_name", "entry_point_name", "source_version"), "")
    same = {"experiment_id": int(experiment), "source_type": "UNKNOWN", "end_time": now, **unused}
    heads = [
        {
            "run_uuid": found.id,
            "name": new.name,
            "user_id": found.tags.get("mlflow.user", "unknown"),
            "status": found.status,
            "start_time": found.started,
            "artifact_uri": found.artifacts,
            "lifecycle_stage": "active",
            **same,
        }
        for found, new in runs
    ]

    def values(of: str, **more: Any) -> list[dict[str, Any]]:
        pairs = ((f.id, f.tags if of == "tags" else getattr(new, of)) for f, new in runs)
        return [
            {"run_uuid": i, "key": k, "value": v, **more}
            for i, own in pairs
            for k, v in own.items()
        ]

    metrics = values("metrics", timestamp=now, step=0, is_nan=False)
    tables = {_RUNS: heads, _TAGS: values("tags"), _PARAMS: values("params")}
    with engine.begin() as connection:
        if connection.execute(_RUNS.select().where(_RUNS.c.run_uuid == runs[0][0].id)).first():
            return
        for table, rows in (tables | {_METRICS: metrics, _LATEST: metrics}).items():
            if rows:
                connection.execute(table.insert(), rows)
