"""The store: one MLflow experiment for each scenario of a project."""

import itertools
import uuid
from collections.abc import Callable
from typing import Any

from capbench_tracking.errors import QueryError
from capbench_tracking.records import FORMAT, check_format
from capbench_tracking.store.connection import Connection
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.location import Location

_FORMAT, _PROJECT, _SCENARIO = "capbench.format", "capbench.project", "capbench.scenario"


class Store:
    """Experiments are known by their tags, so renaming one in MLflow loses nothing."""

    def __init__(
        self, location: Location, notify: Callable[[str], None], *, create: bool = False
    ) -> None:
        if not create and location.is_new:
            raise QueryError(
                f"there are no results in {location.folder}. "
                "Make some with `capbench run quickstart`, or name another store"
            )
        self.location = location
        self._connection = Connection(location, notify)

    def _found(self) -> dict[str, Any]:
        search = self._connection.client.search_experiments
        found = self._connection.pages(search, filter_string=f"tags.`{_FORMAT}` != ''")
        return {
            experiment.tags[_SCENARIO]: experiment
            for experiment in sorted(found, key=lambda experiment: experiment.creation_time)
            if experiment.tags.get(_PROJECT, "") == self.location.project
        }

    def scenarios(self) -> list[str]:
        """The names of the project's scenarios."""
        return sorted(self._found())

    def experiment(self, scenario: str) -> Experiment:
        """A scenario's experiment, made if there is none."""
        project = self.location.project
        title = f"{project}: {scenario}" if project else scenario
        # A name is taken by a deleted experiment, by someone else's, or by a writer just ahead.
        for attempt in itertools.count(1):
            if found := self._found().get(scenario):
                check_format(found.tags[_FORMAT], f"the store's scenario {scenario}")
                return Experiment(self._connection, found, scenario)
            name = title if attempt == 1 else f"{title} ({attempt})"
            self._connection.call(self._try_to_create, name, scenario)
        raise AssertionError

    def _try_to_create(self, name: str, scenario: str) -> None:
        from mlflow.exceptions import MlflowException

        tags = {
            _FORMAT: str(FORMAT),
            _SCENARIO: scenario,
            _PROJECT: self.location.project,
            "mlflow.experimentKind": "custom_model_development",
        }
        artifacts = None
        if not self.location.is_server:
            from capbench_tracking.store import database

            tags[database.FOLDER_TAG] = uuid.uuid4().hex[:12]
            artifacts = database.artifact_folder(self.location, tags[database.FOLDER_TAG])
        client = self._connection.client
        try:
            client.create_experiment(name, artifacts, tags)
        except MlflowException:
            if client.get_experiment_by_name(name) is None:
                raise
