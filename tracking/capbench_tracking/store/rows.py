"""What a default run does with MLflow's tables, by SQL, for a store with no server.

MLflow takes seconds to import, a transaction for each call, and an object for each value read.
"""

import math
import os
import time
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from capbench_tracking.store.values import Found, NewRun, Point


def _table(name: str, columns: str) -> Any:
    return sql.table(name, *map(sql.column, columns.split()))


_EXPERIMENTS = _table(
    "experiments", "experiment_id creation_time artifact_location lifecycle_stage workspace"
)
_EXPERIMENT_TAGS = _table("experiment_tags", "experiment_id key value")
_RUNS = _table(
    "runs",
    "run_uuid experiment_id name user_id status start_time end_time artifact_uri lifecycle_stage "
    "source_type source_name entry_point_name source_version deleted_time",
)
_TAGS, _PARAMS = (_table(name, "run_uuid key value") for name in ("tags", "params"))
_METRICS, _LATEST = (
    _table(name, "run_uuid key value timestamp step is_nan")
    for name in ("metrics", "latest_metrics")
)


class FoundExperiment(NamedTuple):
    """As MLflow's own object has it."""

    experiment_id: str
    creation_time: int
    artifact_location: str
    tags: dict[str, str]


def _pairs(run: str, values: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"run_uuid": run, "key": key, "value": value} for key, value in values.items()]


def _point(run: str, point: Point, now: int) -> dict[str, Any]:
    is_nan = math.isnan(point.value)
    row = {"run_uuid": run, "key": point.key, "step": point.step, "timestamp": now}
    return {**row, "value": 0.0 if is_nan else point.value, "is_nan": is_nan}


class Tables:
    """Each method is one transaction, and doing it again does no harm."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        weakref.finalize(self, engine.dispose)

    def _tagged(self, table: Any, tags: Any, columns: str, wanted: list[Any]) -> list[Any]:
        """Some columns of the rows that are wanted, and then their tags. The first is their id."""
        own, names = table.c, columns.split()
        wanted = [*wanted, own.lifecycle_stage == "active"]
        both = table.outerjoin(tags, tags.c[names[0]] == own[names[0]])
        query = sql.select(*(own[name] for name in names), tags.c.key, tags.c.value)
        found: defaultdict[Any, dict[str, str]] = defaultdict(dict)
        with self._engine.connect() as connection:
            for row in connection.execute(query.select_from(both).where(*wanted)).all():
                found[row[:-2]][row[-2]] = row[-1]
        return [(*head, {k: v for k, v in own.items() if k}) for head, own in found.items()]

    def experiments(self) -> list[FoundExperiment]:
        wanted = [_EXPERIMENTS.c.workspace == (os.environ.get("MLFLOW_WORKSPACE") or "default")]
        columns = "experiment_id creation_time artifact_location"
        found = self._tagged(_EXPERIMENTS, _EXPERIMENT_TAGS, columns, wanted)
        return [FoundExperiment(str(number), *rest) for number, *rest in found]

    def runs(self, experiment: str, tags: Mapping[str, str], status: str | None) -> list[Found]:
        wanted = [_RUNS.c.experiment_id == int(experiment)]
        wanted += [_RUNS.c.status == status] if status else []
        for key, value in tags.items():
            own = _TAGS.alias().c
            is_tag = own.run_uuid == _RUNS.c.run_uuid, own.key == key, own.value == value
            wanted.append(sql.exists().where(*is_tag))
        found = self._tagged(_RUNS, _TAGS, "run_uuid artifact_uri start_time status", wanted)
        return list(map(Found._make, found))

    def values(self, run: str) -> tuple[dict[str, str], dict[str, float]]:
        """A run's parameters and latest metrics."""
        with self._engine.connect() as connection:
            params, metrics = (
                connection.execute(table.select().where(table.c.run_uuid == run)).all()
                for table in (_PARAMS, _LATEST)
            )
        latest = {row.key: math.nan if row.is_nan else row.value for row in metrics}
        return {row.key: row.value for row in params}, latest

    def insert(self, experiment: str, runs: Sequence[tuple[Found, NewRun]], now: int) -> None:
        """Add finished runs."""
        unused = dict.fromkeys(("source_name", "entry_point_name", "source_version"), "")
        same = {"experiment_id": int(experiment), "source_type": "UNKNOWN", "end_time": now}
        rows: dict[Any, list[Any]] = {_RUNS: [], _TAGS: [], _PARAMS: [], _METRICS: []}
        for found, new in runs:
            head = {"run_uuid": found.id, "name": new.name, "status": found.status}
            head |= {"user_id": found.tags.get("mlflow.user", "unknown"), **unused}
            head |= {"artifact_uri": found.artifacts, "lifecycle_stage": "active"}
            rows[_RUNS].append({**head, **same, "start_time": found.started})
            rows[_TAGS] += _pairs(found.id, found.tags)
            rows[_PARAMS] += _pairs(found.id, new.params)
            rows[_METRICS] += (_point(found.id, Point(*each), now) for each in new.metrics.items())
        with self._engine.begin() as connection:
            if connection.execute(_RUNS.select().where(_RUNS.c.run_uuid == runs[0][0].id)).first():
                return
            for table, own in {**rows, _LATEST: rows[_METRICS]}.items():
                if own:
                    connection.execute(table.insert(), own)

    def _replace(self, parent: Any, column: str, owner: Any, rows: dict[Any, list[Any]]) -> None:
        """Put rows in the place of those with the same keys, which a run or an experiment has."""
        with self._engine.begin() as connection:
            # Changing the owner's row keeps other writers waiting until we are done.
            same = {"lifecycle_stage": parent.c.lifecycle_stage}
            connection.execute(parent.update().where(parent.c[column] == owner).values(same))
            for table, own in ((table, own) for table, own in rows.items() if own):
                old = [table.c[column] == owner, table.c.key.in_({row["key"] for row in own})]
                old += [table.c.timestamp == own[0]["timestamp"]] if table is _METRICS else []
                connection.execute(table.delete().where(*old))
                connection.execute(table.insert(), own)
                for row in own if table is _TAGS else ():
                    if row["key"] == "mlflow.runName":
                        named = _RUNS.update().where(_RUNS.c.run_uuid == owner)
                        connection.execute(named.values(name=row["value"]))

    def log(
        self, run: str, points: list[Point], params: dict[str, str], tags: dict[str, str], now: int
    ) -> None:
        history = [_point(run, point, now) for point in points]
        latest = list({row["key"]: row for row in history}.values())
        rows = {_TAGS: _pairs(run, tags), _PARAMS: _pairs(run, params)}
        self._replace(_RUNS, "run_uuid", run, {**rows, _METRICS: history, _LATEST: latest})

    def delete(self, run: str) -> None:
        """As MLflow does it, which keeps the run until `mlflow gc`."""
        deleted = {"lifecycle_stage": "deleted", "deleted_time": int(time.time() * 1000)}
        with self._engine.begin() as connection:
            connection.execute(_RUNS.update().where(_RUNS.c.run_uuid == run).values(deleted))

    def tag(self, experiment: str, key: str, value: str) -> None:
        row = {"experiment_id": int(experiment), "key": key, "value": value}
        self._replace(_EXPERIMENTS, "experiment_id", int(experiment), {_EXPERIMENT_TAGS: [row]})
