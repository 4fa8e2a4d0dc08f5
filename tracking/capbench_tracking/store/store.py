"""The store: an MLflow experiment for each scenario of a project, and one for each board of it."""

import itertools
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from capbench_tracking.errors import InputError, StoreError
from capbench_tracking.records import FORMAT, check_format
from capbench_tracking.store import database
from capbench_tracking.store.connection import Connection
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.location import Location
from capbench_tracking.store.runs import MlflowExperiment

_FORMAT, _PROJECT, _SCENARIO = "capbench.format", "capbench.project", "capbench.scenario"
_BOARD_OF = "capbench.board_of"

_NAME_WIDTH = 240  # with a number after it, within the 256 characters of MLflow's column
T = TypeVar("T")


class Store:
    """Experiments are known by their tags, so renaming one in MLflow loses nothing."""

    def __init__(
        self, location: Location, notify: Callable[[str], None], *, create: bool = False
    ) -> None:
        if not create and location.is_new:
            raise InputError(
                f"there are no results in {location.folder}. "
                "Make some with `capbench run quickstart`, or name another store"
            )
        self.location = location
        if create and not location.is_server:
            self._new_folder()
        self._connection = Connection(location, notify, create=create)

    def _new_folder(self) -> str:
        """A name for an experiment's artifacts, in a store with no server."""
        name = uuid.uuid4().hex[:12]
        if not self.location.has_room_for(self.location.artifact_folder(name)):
            raise InputError(
                f"the path {self.location.folder} is too long for the database, which has 200 "
                "characters for the address of a run's files. Work in a folder with a shorter path"
            )
        return name

    def _tagged(self, tag: str) -> list[Any]:
        """The experiments that have a tag."""
        connection = self._connection
        if connection.tables:
            return [
                e for e in connection.patiently(connection.tables.experiments) if e.tags.get(tag)
            ]
        search = connection.client.search_experiments
        return connection.pages(search, filter_string=f"tags.`{tag}` != ''")

    def _search(self, tag: str) -> list[Any]:
        """The project's experiments that have a tag, oldest first."""
        ours = [e for e in self._tagged(tag) if e.tags.get(_PROJECT, "") == self.location.project]
        # 13ca22b could make one whose address leaves no room for any run.
        ours = [each for each in ours if self.location.has_room_for(each.artifact_location)]
        return sorted(ours, key=lambda experiment: experiment.creation_time)

    def _found(self) -> dict[str, Any]:
        return {each.tags[_SCENARIO]: each for each in self._search(_FORMAT)}

    def projects(self) -> set[str]:
        """All that have a scenario. The default one is the empty text."""
        return {each.tags.get(_PROJECT, "") for each in self._tagged(_FORMAT)}

    def scenarios(self) -> list[str]:
        """The names of the project's scenarios."""
        return sorted(self._found())

    def experiment(self, scenario: str) -> Experiment:
        """A scenario's experiment, made if there is none."""
        tags = {_FORMAT: str(FORMAT), _SCENARIO: scenario}
        found = self._made(lambda: self._found().get(scenario), scenario, tags)
        check_format(found.tags[_FORMAT], f"the store's scenario {scenario}")
        return Experiment(self._connection, found, scenario)

    def board_pages(self, scenario: str) -> dict[str, MlflowExperiment]:
        """By owner, the experiments that show a scenario's leaderboard. They hold no results."""
        return {
            each.tags[_BOARD_OF]: MlflowExperiment(self._connection, each)
            for each in self._search(_BOARD_OF)
            if each.tags[_SCENARIO] == scenario
        }

    def board_page(self, scenario: str, owner: str) -> MlflowExperiment:
        """One of those, made if there is none."""
        title, tags = f"{scenario} leaderboard ({owner})", {_BOARD_OF: owner, _SCENARIO: scenario}
        return self._made(lambda: self.board_pages(scenario).get(owner), title, tags)

    def _made(self, find: Callable[[], T | None], title: str, tags: dict[str, str]) -> T:
        project = self.location.project
        title = (f"{project}: {title}" if project else title)[:_NAME_WIDTH]
        tags = {_PROJECT: project, "mlflow.experimentKind": "custom_model_development", **tags}
        # A name is taken by a deleted experiment, by someone else's, or by a writer just ahead.
        names = itertools.chain([title], (f"{title} ({number})" for number in itertools.count(2)))
        is_made = False
        while not (found := find()):
            if is_made:
                raise StoreError(f"the store {self.location} does not show the new {title!r}")
            is_made = self._try_to_create(next(names), tags)
        return found

    def _try_to_create(self, name: str, tags: dict[str, str]) -> bool:
        """False if the name is taken."""
        connection = self._connection
        if connection.tables is None:
            return connection.call(self._ask_to_create, name, tags)
        folder = self._new_folder()
        tags = {**tags, database.FOLDER_TAG: folder, database.MARKING_TAG: "yes"}
        artifacts = self.location.artifact_folder(folder)
        return connection.patiently(connection.tables.add_experiment, name, artifacts, tags)

    def _ask_to_create(self, name: str, tags: dict[str, str]) -> bool:
        from mlflow.exceptions import MlflowException

        client = self._connection.client
        try:
            client.create_experiment(name, tags=tags)
        except MlflowException as error:  # we may not be allowed to see the one that has the name
            is_taken = error.error_code == "RESOURCE_ALREADY_EXISTS"
            if not is_taken and client.get_experiment_by_name(name) is None:
                raise
            return False
        return True
