"""A search for a policy's parameters in MLflow: one run, with a run inside for each candidate.

No request names the candidates, so they are on no leaderboard.
"""

from collections.abc import Mapping
from contextlib import suppress

from capbench_tracking.errors import Forbidden
from capbench_tracking.records import Candidate
from capbench_tracking.store.experiment import READY, VERSION, Experiment
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.runs import KIND
from capbench_tracking.store.values import PARENT, NewRun

KEY = "capbench.search"
_FILE = "candidate.json"


class StoredSearch:
    """A search's runs, which are made if the store has none.

    `key` is the same for searches whose candidates meet the same trials of the same policy.
    A candidate's tag `READY` is the checksum of its file.
    """

    def __init__(self, experiment: Experiment, key: str, label: str, owner: str) -> None:
        self._experiment = experiment
        self._tags = {KEY: key, "mlflow.user": owner}
        runs = experiment.runs({KEY: key})
        searches = [run for run in runs if run.tags[KIND] == "tuning"]
        if not searches:
            new = NewRun(f"tuning {label}", {**self._tags, KIND: "tuning"})
            searches = experiment.add_runs([new])
        self.run = searches[0]
        self.run.finish()
        self._runs_by_version = {run.tags[VERSION]: run for run in runs if READY in run.tags}

    def find(self, version: str) -> Candidate | None:
        """Return a stored candidate, unless it is damaged."""
        run = self._runs_by_version.get(version)
        if run is None:
            return None
        content = run.get(_FILE)
        if checksum(content) != run.tags[READY]:
            return None
        try:
            return Candidate.from_json(content)
        except (ValueError, LookupError, TypeError):
            return None

    def add(self, name: str, candidate: Candidate) -> None:
        """Store a candidate, in place of any earlier try of it."""
        content = candidate.to_json().encode()
        new = NewRun(
            name,
            tags={
                **self._tags,
                KIND: "candidate",
                PARENT: self.run.id,
                VERSION: candidate.version,
            },
            last={"note": candidate.error, READY: checksum(content)},
            params={f"params.{key}": value for key, value in candidate.params.items()},
            files={_FILE: content},
            status="FAILED" if candidate.error else "FINISHED",
        )
        (run,) = self._experiment.add_children(self.run, [new])
        earlier = self._runs_by_version.get(candidate.version)
        if earlier is not None:
            with suppress(Forbidden):
                earlier.delete()
        self._runs_by_version[candidate.version] = run

    def log(self, candidate: Candidate, metrics: Mapping[str, float | None]) -> None:
        """Give a stored candidate's run its metrics, if we may write to it."""
        run = self._runs_by_version.get(candidate.version)
        if run is not None:
            with suppress(Forbidden):
                run.log(metrics=metrics)
