"""MLflow's own objects: a run with its values and files, and an experiment with its runs."""

import itertools
import math
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from capbench_tracking.drafts import draft_of
from capbench_tracking.store import private_api
from capbench_tracking.store.connection import Connection
from capbench_tracking.store.values import Found, NewRun, Point, as_metrics, as_params, as_tags

KIND, _TOKEN = "capbench.kind", "capbench.token"


def _folder(uri: str) -> str:
    """Where some artifacts are, if that is on this machine."""
    return unquote(uri.removeprefix("file://")) if uri.startswith("file:///") else ""


class Run:
    """A run, with its tags, parameters and latest metrics as we last saw or wrote them."""

    def __init__(self, connection: Connection, experiment: str, found: Found) -> None:
        self._connection, self.experiment = connection, experiment
        self.id, self._artifact_uri, self.started, self.status, self.tags = found
        self._repository: Any = None

    @classmethod
    def of(cls, connection: Connection, run: Any) -> "Run":
        """From MLflow's own object."""
        info, tags = run.info, dict(run.data.tags)
        found = Found(info.run_id, info.artifact_uri, info.start_time, info.status, tags)
        made = cls(connection, info.experiment_id, found)
        made._values = dict(run.data.params), dict(run.data.metrics)
        return made

    @cached_property
    def _values(self) -> tuple[dict[str, str], dict[str, float]]:
        if tables := self._connection.tables:
            return self._connection.patiently(tables.values, self.id)
        data = self._connection.call(self._connection.client.get_run, self.id).data
        return dict(data.params), dict(data.metrics)

    @property
    def params(self) -> dict[str, str]:
        return self._values[0]

    @property
    def metrics(self) -> dict[str, float]:
        return self._values[1]

    @classmethod
    def create(
        cls,
        connection: Connection,
        experiment: str,
        name: str,
        tags: Mapping[str, Any],
        started: int | None = None,
    ) -> "Run":
        """A new run. It is RUNNING until `finish`."""
        texts = as_tags(tags)
        client, token = connection.client, uuid.uuid4().hex
        attempts = itertools.count()

        def create() -> Any:
            # If the reply to an earlier attempt was lost, the run is there already.
            made = next(attempts) and client.search_runs(
                [experiment], f"tags.`{_TOKEN}` = '{token}'"
            )
            tagged = {**texts, _TOKEN: token}
            return made[0] if made else client.create_run(experiment, started, tagged, name[:240])

        return cls.of(connection, connection.call(create))

    def log(
        self,
        *,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float | None] | None = None,
        tags: Mapping[str, Any] | None = None,
        curves: Mapping[str, Sequence[tuple[int, float]]] | None = None,
    ) -> None:
        """Log what has changed. A curve is logged once.

        `metrics` replace all earlier ones. MLflow cannot remove a metric, so one that is now empty
        or left out becomes NaN.
        """
        new_metrics = as_metrics(metrics or {})
        points = [
            Point(k, value) for k, value in new_metrics.items() if self.metrics.get(k) != value
        ]
        if metrics is not None:
            for key, value in self.metrics.items():
                if not (key in new_metrics or "/" in key or math.isnan(value)):
                    points.append(Point(key, math.nan))
        for key, curve in (curves or {}).items():
            # MLflow cannot replace a curve, so one that `--force` has changed gets a new key.
            keys = (f"{key}_v{n}" if n > 1 else key for n in itertools.count(1))
            free = next(k for k in keys if self.metrics.get(k) in (None, curve[-1][1]))
            if free not in self.metrics:
                points += [Point(free, value, step) for step, value in curve]
        new_params = {k: v for k, v in as_params(params or {}).items() if k not in self.params}
        new_tags = {k: v for k, v in as_tags(tags or {}).items() if self.tags.get(k) != v}
        if points or new_params or new_tags:
            connection, now = self._connection, int(time.time() * 1000)
            if connection.tables:
                connection.patiently(
                    connection.tables.log, self.id, points, new_params, new_tags, now
                )
            else:
                connection.call(self._log_batch, points, new_params, new_tags, now)
        self.tags.update(new_tags)
        if points or new_params:
            self.params.update(new_params)
            self.metrics.update({point.key: point.value for point in points})

    def _log_batch(self, points: list[Point], params: Any, tags: Any, now: int) -> None:
        from mlflow.entities import Metric, Param, RunTag

        self._connection.client.log_batch(
            self.id,
            metrics=[Metric(key, value, now, step) for key, value, step in points],
            params=[Param(key, value) for key, value in params.items()],
            tags=[RunTag(key, value) for key, value in tags.items()],
            synchronous=True,
        )

    def fill(self, new: NewRun) -> None:
        """Give it the files, the values and the status of a new run."""
        self.put(new.files)
        self.log(params=new.params, metrics=new.metrics, tags=new.last)
        self.finish(new.status)

    def finish(self, status: str = "FINISHED") -> None:
        if self.status != status:
            self._connection.call(self._connection.client.set_terminated, self.id, status)
            self.status = status

    def delete(self) -> None:
        if tables := self._connection.tables:
            self._connection.patiently(tables.delete, self.id)
        else:
            self._connection.call(self._connection.client.delete_run, self.id)

    def _files(self) -> Any:
        if self._repository is None:
            store = self._connection.location.uri
            self._repository = private_api.repository(self._artifact_uri, store)
        return self._repository

    def put(self, files: Mapping[str, bytes]) -> None:
        """Store files by path, one after the other."""

        def upload(path: str, content: bytes) -> None:
            folder, _, name = path.rpartition("/")
            with tempfile.TemporaryDirectory(prefix="capbench-") as scratch:
                Path(scratch, name).write_bytes(content)
                self._files().log_artifact(str(Path(scratch, name)), folder or None)

        def write(folder: Path, path: str, content: bytes) -> None:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with draft_of(folder / path, beside=folder) as draft:  # so it is never an artifact
                draft.write_bytes(content)

        for path, content in files.items():
            if here := _folder(self._artifact_uri):
                self._connection.patiently(write, Path(here), path, content)
            else:
                self._connection.call(upload, path, content)

    def remove_files(self) -> None:
        self._connection.call(lambda: self._files().delete_artifacts())

    def paths(self, folder: str | None = None) -> list[str]:
        """The files in a folder."""
        if here := _folder(self._artifact_uri):
            files = filter(Path.is_file, Path(here).glob(f"{folder}/*" if folder else "*"))
            return sorted(file.relative_to(here).as_posix() for file in files)
        listed = self._connection.call(lambda: self._files().list_artifacts(folder))
        return [file.path for file in listed if not file.is_dir]

    def all_paths(self, folder: str | None = None) -> list[str]:
        """The files in a folder and below it."""
        listed = self._connection.call(lambda: self._files().list_artifacts(folder))
        return [
            p
            for file in listed
            for p in (self.all_paths(file.path) if file.is_dir else [file.path])
        ]

    def get(self, path: str) -> bytes:
        """A file's content. One that is missing counts as empty."""

        if here := _folder(self._artifact_uri):
            with suppress(OSError), open(f"{here}/{path}", "rb") as file:  # or MLflow will say why
                return file.read()

        def download() -> bytes:
            with tempfile.TemporaryDirectory(prefix="capbench-") as scratch:
                try:
                    return Path(self._files().download_artifacts(path, scratch)).read_bytes()
                except Exception:
                    listed = self._files().list_artifacts(path.rpartition("/")[0] or None)
                    if any(file.path == path for file in listed):
                        raise
                    return b""

        return self._connection.call(download)


class MlflowExperiment:
    """Only hashes and our own words go into MLflow's queries, never a user's text."""

    def __init__(self, connection: Connection, found: Any) -> None:
        self.connection = connection
        self.id: str = found.experiment_id
        self.created: int = found.creation_time
        self.artifacts: str = found.artifact_location
        self.tags: dict[str, str] = dict(found.tags)

    def runs(self, tags: Mapping[str, str], status: str | None = None) -> list[Run]:
        """The runs with some tags and a status, oldest first."""
        connection = self.connection
        if connection.tables is None:
            terms = [f"tags.`{key}` = '{value}'" for key, value in tags.items()]
            if status:
                terms.append(f"attributes.status = '{status}'")
            where = " AND ".join(terms)
            found = connection.pages(connection.client.search_runs, [self.id], where)
            runs = [Run.of(connection, run) for run in found]
        else:
            found = connection.patiently(connection.tables.runs, self.id, tags, status)
            runs = [Run(connection, self.id, run) for run in found]
        return sorted(runs, key=lambda run: (run.started, run.id))

    def add_runs(self, new: Sequence[NewRun]) -> list[Run]:
        """One that a kill cuts short is not there at all, or lacks its last tags."""
        connection, now = self.connection, int(time.time() * 1000)
        if connection.tables is None or not new:
            return [self._add_by_calls(run) for run in new]
        pairs = []
        for run in new:
            run = run._replace(
                name=run.name[:240], params=as_params(run.params), metrics=as_metrics(run.metrics)
            )
            own = uuid.uuid4().hex
            tags = as_tags({"mlflow.runName": run.name, **run.tags, **run.last})
            artifacts = f"{self.artifacts.rstrip('/')}/{own}/artifacts"
            pairs.append((Found(own, artifacts, run.started or now, run.status, tags), run))
        runs = [Run(connection, self.id, found) for found, _ in pairs]
        for made, (_, run) in zip(runs, pairs, strict=True):
            made._values = dict(run.params), dict(run.metrics)
            made.put(run.files)
        connection.patiently(connection.tables.insert, self.id, pairs, now)
        return runs

    def _add_by_calls(self, new: NewRun) -> Run:
        run = Run.create(self.connection, self.id, new.name, new.tags, new.started)
        run.fill(new)
        return run

    def tag(self, key: str, value: str) -> None:
        if self.tags.get(key) != value:
            if tables := self.connection.tables:
                self.connection.patiently(tables.tag, self.id, key, value)
            else:
                self.connection.call(self.connection.client.set_experiment_tag, self.id, key, value)
            self.tags[key] = value
