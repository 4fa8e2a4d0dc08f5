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
from capbench_tracking.store.database import point_runs_at, upgrade_copy
from capbench_tracking.store.location import RESULTS_FOLDER, Location, sqlite_uri
from capbench_tracking.store.schema import BUSY_SECONDS
from capbench_tracking.store.store import Store
from capbench_tracking.store.trouble import cause_of

_MOST_DEPTH = 2  # of folders between a server's database and those of its experiments


def _folder_of_runs(top: Path, experiment_id: int, run_ids: set[str]) -> Path | None:
    """Find the folder that has an experiment's id for a name, and holds any of its runs."""
    for depth in range(_MOST_DEPTH + 1):
        for folder in top.glob("*/" * depth + str(experiment_id)):
            if folder.is_dir() and not run_ids.isdisjoint(os.listdir(folder)):
                return folder
    return None


def _find_artifacts(copy: sqlite3.Connection, top: Path) -> None:
    """Point the runs that a server wrote at their files, wherever they are below a folder."""
    run_ids: dict[int, set[str]] = {}
    for experiment_id, run_id in copy.execute("SELECT experiment_id, run_uuid FROM runs"):
        run_ids.setdefault(experiment_id, set()).add(run_id)
    for experiment_id, ids in run_ids.items():
        folder = _folder_of_runs(top, experiment_id, ids)
        if folder is not None:
            point_runs_at(copy, experiment_id, folder.as_uri())
    # The rest are missing, which a merge reports. Without its server MLflow could not even look.
    copy.execute(
        "UPDATE runs SET artifact_uri = ? WHERE artifact_uri LIKE 'mlflow-artifacts:%'",
        [(top / "missing").as_uri()],
    )


def _temporary_copy(location: Location, database: Path, folder: Path) -> Location:
    """Copy an SQLite store's database into a folder, and link to its files from there.

    Opening a store mends its paths and its schema, so it is the copy that is opened.
    """
    path = folder / "mlflow.db"
    (folder / "artifacts").symlink_to(database.parent / "artifacts")
    read_only = f"{database.as_uri()}?mode=ro"
    with closing(sqlite3.connect(path)) as copy, copy:
        with closing(sqlite3.connect(read_only, uri=True, timeout=BUSY_SECONDS)) as original:
            original.backup(copy)
        _find_artifacts(copy, database.parent)
    upgrade_copy(path, location)
    return replace(location, uri=sqlite_uri(path))


def source_location(source: str, project: str) -> Location:
    """Return the store that a user names: by its URI, its folder, or the folder above that."""
    if not source.strip():
        raise InputError("name the source: a results folder or a tracking URI")
    if Path(source, RESULTS_FOLDER).is_dir() and not Path(source, "mlflow.db").exists():
        return Location.of(Path(source, RESULTS_FOLDER), project)
    return Location.of(source, project)


@contextmanager
def source_store(location: Location, notify: Callable[[str], None]) -> Iterator[Store]:
    """Open a store for reading only. One without results in its project is refused."""
    if location.is_new:
        raise InputError(f"{location.folder} is no store: it has no {Path(location.uri).name}")
    with tempfile.TemporaryDirectory(prefix="capbench-") as folder:
        opened = location
        try:
            if location.database is not None:
                opened = _temporary_copy(location, location.database, Path(folder))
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
