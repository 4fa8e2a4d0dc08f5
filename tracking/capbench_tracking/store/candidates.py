"""A search for a policy's parameters in MLflow: one run, with a run inside for each candidate.

No request names them, so they are on no leaderboard.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from capbench_tracking.errors import Forbidden
from capbench_tracking.records import Candidate
from capbench_tracking.store.experiment import READY, Experiment
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.runs import KIND, Run

_KEY, _FILE = "capbench.search", "candidate.json"


class Search:
    """`key` is the same for searches whose candidates meet the same trials of the same policy."""

    def __init__(self, experiment: Experiment, key: str, label: str, owner: str) -> None:
        self._experiment, self._tags = experiment, {_KEY: key, "mlflow.user": owner}
        found = experiment.runs(f"tags.`{_KEY}` = '{key}'")
        parents = [run for run in found if run.tags[KIND] == "tuning"]
        self.run = parents[0] if parents else self._create(f"tuning {label}", {KIND: "tuning"})
        self.run.finish()
        self._stored = {run.tags["capbench.version"]: run for run in found if READY in run.tags}

    def _create(self, name: str, tags: Mapping[str, str]) -> Run:
        experiment = self._experiment
        return Run.create(experiment.connection, experiment.id, name, {**self._tags, **tags})

    def find(self, version: str) -> Candidate | None:
        """A stored candidate, unless it is damaged."""
        if run := self._stored.get(version):
            content = run.get(_FILE)
            with suppress(ValueError, LookupError, TypeError):
                return (
                    Candidate.from_json(content) if checksum(content) == run.tags[READY] else None
                )
        return None

    def add(self, name: str, candidate: Candidate, metrics: Mapping[str, Any]) -> None:
        """Store a candidate, in place of any earlier try of it."""
        tags = {KIND: "candidate", "mlflow.parentRunId": self.run.id}
        run = self._create(name, {**tags, "capbench.version": candidate.version})
        content = candidate.to_json().encode()
        run.put({_FILE: content})
        params = {f"params.{key}": value for key, value in candidate.params.items()}
        run.log(
            params=params, metrics=metrics, tags={"note": candidate.error, READY: checksum(content)}
        )
        run.finish("FAILED" if candidate.error else "FINISHED")
        if earlier := self._stored.get(candidate.version):
            with suppress(Forbidden):
                earlier.delete()
        self._stored[candidate.version] = run
