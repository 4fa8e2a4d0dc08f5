"""Another store, opened to be read without any change to it."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from capbench_tracking.errors import InputError, StoreError
from capbench_tracking.store.database import upgrade_copy
from capbench_tracking.store.location import RESULTS_FOLDER, Location, sqlite_uri
from capbench_tracking.store.store import Store
from capbench_tracking.store.trouble import cause_of


def _find_artifacts(copy: sqlite3.Connection, folder: Path) -> None:
    """Point the runs that a server wrote at their files, wherever they are in its folder."""
    runs = copy.execute("SELECT experiment_id, run_uuid FROM runs").fetchall()
    for experiment in {experiment for experiment, _ in runs}:
        ids = {run for own, run in runs if own == experiment}
        places = (
            place for depth in range(3) for place in folder.glob("*/" * depth + str(experiment))
        )
        if place := next((p for p in places if p.is_dir() and ids & {*os.listdir(p)}), None):
            copy.execute(
                "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                "WHERE experiment_id = ?",
                [place.as_uri(), experiment],
            )
    # The rest are missing, which a merge reports. Without its server MLflow could not even look.
    copy.execute(
        "UPDATE runs SET artifact_uri = ? WHERE artifact_uri LIKE 'mlflow-artifacts:%'",
        [(folder / "missing").as_uri()],
    )


def _copy(location: Location, database: Path, copy: Path) -> None:
    """Opening a store mends its paths and its schema, so a copy is opened, with the same files."""
    (copy.parent / "artifacts").symlink_to(database.parent / "artifacts")
    with closing(sqlite3.connect(copy)) as ours, ours:
        with closing(
            sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=60)
        ) as theirs:
            theirs.backup(ours)
        _find_artifacts(ours, database.parent)
    upgrade_copy(copy, location)


def source_location(source: str, project: str) -> Location:
    """Return the store that a user names: by its URI, its folder, or the folder above that."""
    if not source.strip():
        raise InputError("name the source: a results folder or a tracking URI")
    if Path(source, RESULTS_FOLDER).is_dir() and not Path(source, "mlflow.db").exists():
        return Location.of(Path(source, RESULTS_FOLDER), project)
    return Location.of(source, project)


@contextmanager
def source_store(location: Location, notify: Callable[[str], None]) -> Iterator[Store]:
    if location.is_new:
        raise InputError(f"{location.folder} is no store: it has no {Path(location.uri).name}")
    with tempfile.TemporaryDirectory(prefix="capbench-") as folder:
        opened = location
        try:
            if location.database is not None:
                _copy(location, location.database, Path(folder, "mlflow.db"))
                opened = replace(location, uri=sqlite_uri(Path(folder, "mlflow.db")))
            store = Store(opened, notify)
        except (sqlite3.Error, SQLAlchemyError, StoreError) as error:
            raise InputError(
                f"{location} is no store that can be read: {cause_of(error)}"
            ) from None
        if location.project not in store.experiments_by_project(with_deleted=True):
            project = f" in the project {location.project}" if location.project else ""
            raise InputError(
                f"{location} has no results{project}. For another project, give --from-project"
            )
        yield store
