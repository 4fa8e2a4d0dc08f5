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

from capbench_tracking.errors import InputError
from capbench_tracking.store.values import Found, NewRun, Point


def _table(name: str, columns: str) -> Any:
    return sql.table(name, *map(sql.column, columns.split()))


_EXPERIMENTS = _table(
    "experiments",
    "experiment_id name creation_time last_update_time artifact_location lifecycle_stage workspace",
)
_EXPERIMENT_TAGS = _table("experiment_tags", "experiment_id key value")
_RUNS = _table(
    "runs",
    "run_uuid experiment_id name user_id status start_time end_time artifact_uri lifecycle_stage "
    "source_type source_name entry_point_name source_version deleted_time",
)
_TAGS = _table("tags", "run_uuid key value")
_PARAMS = _table("params", "run_uuid key value")
_METRICS = _table("metrics", "run_uuid key value timestamp step is_nan")
_LATEST = _table("latest_metrics", "run_uuid key value timestamp step is_nan")


class FoundExperiment(NamedTuple):
    """As MLflow's own object has it."""

    experiment_id: str
    creation_time: int
    artifact_location: str
    tags: dict[str, str]


def _workspace() -> str:
    """As in MLflow's client, MLFLOW_WORKSPACE means nothing to a database unless they are on."""
    are_on = os.environ.get("MLFLOW_ENABLE_WORKSPACES", "").lower() in ("true", "1")
    return (are_on and os.environ.get("MLFLOW_WORKSPACE")) or "default"


def _pairs(run: str, values: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"run_uuid": run, "key": key, "value": value} for key, value in values.items()]


def _point(run: str, point: Point, now: int) -> dict[str, Any]:
    is_nan = math.isnan(point.value)
    row = {"run_uuid": run, "key": point.key, "step": point.step, "timestamp": now}
    return {**row, "value": 0.0 if is_nan else point.value, "is_nan": is_nan}


def _run(experiment: str, found: Found, name: str, now: int) -> dict[str, Any]:
    return {
        "run_uuid": found.id,
        "experiment_id": int(experiment),
        "name": name,
        "user_id": found.tags.get("mlflow.user", "unknown"),
        "status": found.status,
        "start_time": found.started,
        "end_time": now,
        "artifact_uri": found.artifacts,
        "lifecycle_stage": "active",
        "source_type": "UNKNOWN",
        "source_name": "",
        "entry_point_name": "",
        "source_version": "",
    }


def _lock(connection: Any, table: Any, which: Any) -> None:
    """Changing a row to what it was keeps other writers waiting until the transaction ends."""
    connection.execute(table.update().where(which).values(lifecycle_stage=table.c.lifecycle_stage))


def _insert(connection: Any, table: Any, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def _replace(connection: Any, table: Any, rows: list[dict[str, Any]], *among: Any) -> None:
    """Put rows in the place of those with the same keys, `among` those that meet conditions."""
    if rows:
        keys = {row["key"] for row in rows}
        connection.execute(table.delete().where(table.c.key.in_(keys), *among))
        connection.execute(table.insert(), rows)


class Tables:
    """Each method is one transaction, and doing it again does no harm."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        weakref.finalize(self, engine.dispose)

    def _with_tags(self, table: Any, tags: Any, columns: str, *conditions: Any) -> list[Any]:
        """For each active row that meets the conditions, some columns and then a dict of its tags.

        The first column is the id, by which the table of `tags` refers to the row.
        """
        names = columns.split()
        joined = table.outerjoin(tags, tags.c[names[0]] == table.c[names[0]])
        query = sql.select(*(table.c[name] for name in names), tags.c.key, tags.c.value)
        query = query.select_from(joined).where(table.c.lifecycle_stage == "active", *conditions)
        found: defaultdict[Any, dict[str, str]] = defaultdict(dict)
        with self._engine.connect() as connection:
            for *row, key, value in connection.execute(query).all():
                own = found[tuple(row)]
                if key:
                    own[key] = value
        return [(*row, own) for row, own in found.items()]

    def experiments(self) -> list[FoundExperiment]:
        is_ours = _EXPERIMENTS.c.workspace == _workspace()
        columns = "experiment_id creation_time artifact_location"
        found = self._with_tags(_EXPERIMENTS, _EXPERIMENT_TAGS, columns, is_ours)
        return [FoundExperiment(str(number), *rest) for number, *rest in found]

    def add_experiment(self, name: str, artifacts: str, tags: Mapping[str, str]) -> bool:
        """False if the name is taken."""
        if _workspace() != "default":  # MLflow would then open the database only with workspaces on
            raise InputError(
                "only a tracking server can add a scenario to a workspace. Name the server, or "
                "unset MLFLOW_WORKSPACE"
            )
        now, key = int(time.time() * 1000), {"name": name, "workspace": "default"}
        row = {"artifact_location": artifacts, "lifecycle_stage": "active", **key}
        row_id = sql.select(_EXPERIMENTS.c.experiment_id).filter_by(**key)
        try:
            with self._engine.begin() as connection:
                times = {"creation_time": now, "last_update_time": now}
                _insert(connection, _EXPERIMENTS, [{**row, **times}])
                number = connection.scalar(row_id)
                pairs = [{"experiment_id": number, "key": k, "value": v} for k, v in tags.items()]
                _insert(connection, _EXPERIMENT_TAGS, pairs)
        except sql.exc.IntegrityError:
            with self._engine.connect() as connection:
                if connection.scalar(row_id) is None:
                    raise
            return False
        return True

    def runs(self, experiment: str, tags: Mapping[str, str], status: str | None) -> list[Found]:
        conditions = [_RUNS.c.experiment_id == int(experiment)]
        if status:
            conditions.append(_RUNS.c.status == status)
        for key, value in tags.items():
            tag = _TAGS.alias().c
            is_its = tag.run_uuid == _RUNS.c.run_uuid
            conditions.append(sql.exists().where(is_its, tag.key == key, tag.value == value))
        columns = "run_uuid artifact_uri start_time status"
        return list(map(Found._make, self._with_tags(_RUNS, _TAGS, columns, *conditions)))

    def values(self, run: str) -> tuple[dict[str, str], dict[str, float]]:
        """A run's parameters and latest metrics."""
        with self._engine.connect() as connection:
            params = connection.execute(_PARAMS.select().where(_PARAMS.c.run_uuid == run)).all()
            metrics = connection.execute(_LATEST.select().where(_LATEST.c.run_uuid == run)).all()
        latest = {row.key: math.nan if row.is_nan else row.value for row in metrics}
        return {row.key: row.value for row in params}, latest

    def insert(self, experiment: str, runs: Sequence[tuple[Found, NewRun]], now: int) -> None:
        """Add finished runs, unless an earlier attempt has."""
        heads = [_run(experiment, found, new.name, now) for found, new in runs]
        tags = [row for found, _ in runs for row in _pairs(found.id, found.tags)]
        params = [row for found, new in runs for row in _pairs(found.id, new.params)]
        points = [
            _point(found.id, Point(key, value), now)
            for found, new in runs
            for key, value in new.metrics.items()
        ]
        first = _RUNS.select().where(_RUNS.c.run_uuid == heads[0]["run_uuid"])
        with self._engine.begin() as connection:
            if connection.execute(first).first():
                return
            _insert(connection, _RUNS, heads)
            _insert(connection, _TAGS, tags)
            _insert(connection, _PARAMS, params)
            _insert(connection, _METRICS, points)
            _insert(connection, _LATEST, points)

    def log(
        self, run: str, points: list[Point], params: dict[str, str], tags: dict[str, str], now: int
    ) -> None:
        history = [_point(run, point, now) for point in points]
        latest = list({row["key"]: row for row in history}.values())
        this_run = _RUNS.c.run_uuid == run
        with self._engine.begin() as connection:
            _lock(connection, _RUNS, this_run)
            _replace(connection, _TAGS, _pairs(run, tags), _TAGS.c.run_uuid == run)
            _replace(connection, _PARAMS, _pairs(run, params), _PARAMS.c.run_uuid == run)
            _replace(connection, _LATEST, latest, _LATEST.c.run_uuid == run)
            # The history only grows, so only an earlier attempt at this very call is replaced.
            this_call = _METRICS.c.run_uuid == run, _METRICS.c.timestamp == now
            _replace(connection, _METRICS, history, *this_call)
            if "mlflow.runName" in tags:
                connection.execute(
                    _RUNS.update().where(this_run).values(name=tags["mlflow.runName"])
                )

    def delete(self, run: str) -> None:
        """As MLflow does it, which keeps the run until `mlflow gc`."""
        deleted = {"lifecycle_stage": "deleted", "deleted_time": int(time.time() * 1000)}
        with self._engine.begin() as connection:
            connection.execute(_RUNS.update().where(_RUNS.c.run_uuid == run).values(deleted))

    def tag(self, experiment: str, key: str, value: str) -> None:
        number = int(experiment)
        rows = [{"experiment_id": number, "key": key, "value": value}]
        with self._engine.begin() as connection:
            _lock(connection, _EXPERIMENTS, _EXPERIMENTS.c.experiment_id == number)
            _replace(connection, _EXPERIMENT_TAGS, rows, _EXPERIMENT_TAGS.c.experiment_id == number)
