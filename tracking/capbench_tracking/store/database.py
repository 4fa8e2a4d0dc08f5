"""A store with no server: made safely, and mended when its folder has moved."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import mlflow
import sqlalchemy
from filelock import BaseFileLock, FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from capbench_tracking.store.location import Location, sqlite_uri

# Tags an experiment whose artifacts lie beside the database, with their folder's name.
FOLDER_TAG = "capbench.folder"
_POSTGRES_LOCK = 0x63617062


def artifact_folder(location: Location, name: str) -> str:
    """The artifact location of an experiment in a store with no server."""
    return (location.folder / "artifacts" / name).as_uri()


def open_client(location: Location) -> MlflowClient:
    """Open the database, making it if it is new. Two processes may do so at once."""
    path = location.database
    if path is None:
        return _open_database_server(location.uri)
    if not path.exists():
        _create(path)
    try:
        client = _fresh_client(location.uri)
    except MlflowException as error:
        if "out-of-date database schema" not in str(error) or not _is_all_ours(path):
            raise
        _upgrade(path)
        client = _fresh_client(location.uri)
    _follow_move(location, path)
    return client


def _fresh_client(uri: str) -> MlflowClient:
    """MLflow keeps connections by URI, and they would outlive a file that is replaced."""
    client = MlflowClient(uri)
    store: Any = client._tracking_client.store
    store.engine.dispose()
    if not sqlalchemy.event.contains(store.engine, "connect", _keep_journal):
        sqlalchemy.event.listen(store.engine, "connect", _keep_journal)
    return client


def _keep_journal(database: sqlite3.Connection, record: object) -> None:
    """As safe as deleting it after every commit, and faster. WAL would not be safe on NFS."""
    if database.execute("PRAGMA journal_mode").fetchone() == ("delete",):
        database.execute("PRAGMA journal_mode = PERSIST")


def _create(path: Path) -> None:
    """Build the file under another name, so that a kill never leaves half a schema."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _lock(path):
        if path.exists():
            return
        for leftover in path.parent.glob(".capbench-new-*"):
            leftover.unlink()
        draft = path.with_name(f".capbench-new-{os.urandom(6).hex()}")
        _fresh_client(sqlite_uri(draft))
        draft.rename(path)


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def _is_all_ours(path: Path) -> bool:
    """A database with anyone else's experiments may still be in use by their older MLflow."""
    with closing(sqlite3.connect(path, timeout=60)) as database:
        query = "SELECT 1 FROM runs WHERE experiment_id NOT IN "
        query += "(SELECT experiment_id FROM experiment_tags WHERE key = ?)"
        return database.execute(query, [FOLDER_TAG]).fetchone() is None


def _upgrade(path: Path) -> None:
    """Bring a database of an older MLflow up to this one's schema, and keep a copy as it was."""
    from mlflow.store.db.utils import _upgrade_db

    backup = path.with_name(f"{path.name}.before-mlflow-{mlflow.__version__}")
    with _lock(path):
        if not backup.exists():
            with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(backup)) as copy:
                old.backup(copy)
        _upgrade_db(sqlalchemy.create_engine(sqlite_uri(path), poolclass=sqlalchemy.NullPool))


def _open_database_server(uri: str) -> MlflowClient:
    if not uri.startswith("postgresql"):
        return MlflowClient(uri)
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        connection.execute(
            sqlalchemy.text("SELECT pg_advisory_lock(:key)"), {"key": _POSTGRES_LOCK}
        )
        connection.commit()
        return MlflowClient(uri)


def _follow_move(location: Location, path: Path) -> None:
    """MLflow's artifact paths are absolute, so a copy would go on using the original's files."""
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        experiments = database.execute(
            "SELECT experiment_id, artifact_location, value FROM experiments "
            "JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            [FOLDER_TAG],
        ).fetchall()
        for experiment, stored, name in experiments:
            here = artifact_folder(location, name)
            if stored != here:
                database.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    [here, experiment],
                )
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [here, experiment],
                )
