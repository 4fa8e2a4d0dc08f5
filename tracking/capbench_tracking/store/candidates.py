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
from capbench_tracking.store.runs import KIND
from capbench_tracking.store.values import NewRun

KEY, _FILE = "capbench.search", "candidate.json"


class StoredSearch:
    """`key` is the same for searches whose candidates meet the same trials of the same policy."""

    def __init__(self, experiment: Experiment, key: str, label: str, owner: str) -> None:
        self._experiment, self._tags = experiment, {KEY: key, "mlflow.user": owner}
        found = experiment.runs({KEY: key})
        parents = [run for run in found if run.tags[KIND] == "tuning"]
        new = NewRun(f"tuning {label}", {**self._tags, KIND: "tuning"})
        self.run = (parents or experiment.add_runs([new]))[0]
        self.run.finish()
        self._stored = {run.tags["capbench.version"]: run for run in found if READY in run.tags}

    def find(self, version: str) -> Candidate | None:
        """A stored candidate, unless it is damaged."""
        if run := self._stored.get(version):
            content = run.get(_FILE)
            with suppress(ValueError, LookupError, TypeError):
                return (
                    Candidate.from_json(content) if checksum(content) == run.tags[READY] else None
                )
        return None

    def add(self, name: str, candidate: Candidate) -> None:
        """Store a candidate, in place of any earlier try of it."""
        tags = {**self._tags, KIND: "candidate", "mlflow.parentRunId": self.run.id}
        tags["capbench.version"], content = candidate.version, candidate.to_json().encode()
        last = {"note": candidate.error, READY: checksum(content)}
        params = {f"params.{key}": value for key, value in candidate.params.items()}
        status = "FAILED" if candidate.error else "FINISHED"
        new = NewRun(name, tags, last, params, {}, {_FILE: content}, status)
        (run,) = self._experiment.add_children(self.run, [new])
        if earlier := self._stored.get(candidate.version):
            with suppress(Forbidden):
                earlier.delete()
        self._stored[candidate.version] = run

    def log(self, candidate: Candidate, metrics: Mapping[str, Any]) -> None:
        """Give a stored candidate's run its metrics, if we may write to it."""
        if run := self._stored.get(candidate.version):
            with suppress(Forbidden):
                run.log(metrics=metrics)
