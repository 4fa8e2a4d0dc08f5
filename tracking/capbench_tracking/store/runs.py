"""MLflow's own objects: a run with its values and files, and an experiment with its runs."""

import hashlib
import inspect
import itertools
import json
import math
import re
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from capbench_tracking.store.connection import Connection

KIND, _TOKEN = "capbench.kind", "capbench.token"


def safe_key(key: str) -> str:
    """A key that MLflow accepts on every system. Keys that had to change stay distinct."""
    safe = re.sub(r"[^\w.\- ]", "_", key)[:200]
    return key if safe == key else f"{safe}_{hashlib.sha256(key.encode()).hexdigest()[:6]}"


def _text(value: Any, most: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.replace("\0", "\\0")
    return text if len(text) <= most else text[: most - 1] + "…"


class Run:
    """A run, with its tags and latest metrics as we last saw or wrote them."""

    def __init__(self, connection: Connection, found: Any) -> None:
        self._connection = connection
        self._artifact_uri: str = found.info.artifact_uri
        self.id: str = found.info.run_id
        self.experiment: str = found.info.experiment_id
        self.started: int = found.info.start_time
        self.status: str = found.info.status
        self.tags: dict[str, str] = dict(found.data.tags)
        self.metrics: dict[str, float] = dict(found.data.metrics)
        self.params: dict[str, str] = dict(found.data.params)
        self._repository: Any = None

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
        texts = {key: _text(value, 5000) for key, value in tags.items()}
        client, token = connection.client, uuid.uuid4().hex
        attempts = itertools.count()

        def create() -> Any:
            # If the reply to an earlier attempt was lost, the run is there already.
            made = next(attempts) and client.search_runs(
                [experiment], f"tags.`{_TOKEN}` = '{token}'"
            )
            tagged = {**texts, _TOKEN: token}
            return made[0] if made else client.create_run(experiment, started, tagged, name[:240])

        return cls(connection, connection.call(create))

    def log(
        self,
        *,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float | None] | None = None,
        tags: Mapping[str, Any] | None = None,
        curves: Mapping[str, Sequence[tuple[int, float]]] | None = None,
    ) -> None:
        """Log what has changed. An empty value gets no metric, and a curve is logged once."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        new_params = {safe_key(k): _text(v, 6000) for k, v in (params or {}).items()}
        new_tags = {key: _text(value, 5000) for key, value in (tags or {}).items()}
        points = [
            Metric(safe_key(key), float(value), now, 0)
            for key, value in (metrics or {}).items()
            if value is not None
            and math.isfinite(value)
            and self.metrics.get(safe_key(key)) != value
        ]
        for key, curve in (curves or {}).items():
            # MLflow cannot replace a curve, so one that `--force` has changed gets a new key.
            keys = (f"{key}_v{n}" if n > 1 else key for n in itertools.count(1))
            free = next(k for k in keys if self.metrics.get(k) in (None, curve[-1][1]))
            if free not in self.metrics:
                points += [Metric(free, value, now, step) for step, value in curve]
        changed_params = [Param(k, v) for k, v in new_params.items() if k not in self.params]
        changed_tags = [RunTag(k, v) for k, v in new_tags.items() if self.tags.get(k) != v]
        if points or changed_params or changed_tags:
            log_batch = self._connection.client.log_batch
            self._connection.call(log_batch, self.id, points, changed_params, changed_tags, True)
        self.params = new_params | self.params
        self.tags.update(new_tags)
        self.metrics.update({point.key: point.value for point in points})

    def finish(self, status: str = "FINISHED") -> None:
        if self.status != status:
            self._connection.call(self._connection.client.set_terminated, self.id, status)
            self.status = status

    def delete(self) -> None:
        self._connection.call(self._connection.client.delete_run, self.id)

    def _files(self) -> Any:
        # The client's own repositories are cached by run id, which a copied store shares.
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
        from mlflow.tracking._tracking_service.utils import _use_tracking_uri

        if self._repository is None:
            uri = self._connection.location.uri
            if "tracking_uri" in inspect.signature(get_artifact_repository).parameters:
                self._repository = get_artifact_repository(self._artifact_uri, tracking_uri=uri)
            else:  # MLflow 3.1.0
                with _use_tracking_uri(uri):
                    self._repository = get_artifact_repository(self._artifact_uri)
        return self._repository

    def put(self, files: Mapping[str, bytes]) -> None:
        """Store files by path, one after the other."""

        def upload(path: str, content: bytes) -> None:
            folder, _, name = path.rpartition("/")
            with tempfile.TemporaryDirectory(prefix="capbench-") as scratch:
                Path(scratch, name).write_bytes(content)
                self._files().log_artifact(str(Path(scratch, name)), folder or None)

        for path, content in files.items():
            self._connection.call(upload, path, content)

    def remove_files(self) -> None:
        self._connection.call(lambda: self._files().delete_artifacts())

    def paths(self, folder: str | None = None) -> list[str]:
        """The files in a folder."""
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

    def runs(self, where: str) -> list[Run]:
        """The runs that match a filter, oldest first."""
        found = self.connection.pages(self.connection.client.search_runs, [self.id], where)
        runs = [Run(self.connection, run) for run in found]
        return sorted(runs, key=lambda run: (run.started, run.id))

    def tag(self, key: str, value: str) -> None:
        if self.tags.get(key) != value:
            self.connection.call(self.connection.client.set_experiment_tag, self.id, key, value)
            self.tags[key] = value
