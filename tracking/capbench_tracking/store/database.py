"""A store with no server: made safely, and mended when its folder has moved."""

import logging.config
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
import sqlalchemy
from alembic.util import CommandError
from filelock import BaseFileLock, FileLock
from mlflow import MlflowClient
from mlflow.store.db.utils import _get_latest_schema_revision, _get_schema_version, _upgrade_db

from capbench_tracking.errors import StoreError
from capbench_tracking.store.location import Location, sqlite_uri

# Tags an experiment whose artifacts lie beside the database, with their folder's name.
FOLDER_TAG = "capbench.folder"
_TABLES = ("experiments", "experiment_tags", "runs", "tags", "params", "metrics", "latest_metrics")
_POSTGRES_LOCK = 0x63617062


def artifact_folder(location: Location, name: str) -> str:
    """The artifact location of an experiment in a store with no server."""
    return (location.folder / "artifacts" / name).as_uri()


@contextmanager
def _tidily() -> Iterator[None]:
    """MLflow 3.1 replaces the caller's logging as it makes tables, and leaves a folder here."""
    configure, had_folder = logging.config.fileConfig, Path("mlruns").exists()
    logging.config.fileConfig = lambda *args, **kwargs: None
    try:
        yield
    finally:
        logging.config.fileConfig = configure
        if not had_folder:
            with suppress(OSError):
                Path("mlruns").rmdir()


@_tidily()
def open_client(location: Location) -> MlflowClient:
    """Open the database, making it if it is new. Two processes may do so at once."""
    path = location.database
    if path is None:
        return _open_database_server(location.uri)
    if not path.exists():
        _create(path)
    elif _has_other_schema(_engine(path)):
        if not _is_all_ours(path):
            raise StoreError(
                f"{path} has the schema of another MLflow than this one, {mlflow.__version__}, and "
                "holds runs that are not capbench's. Install the MLflow that wrote it, or, if "
                f"that is older, run `mlflow db upgrade {location.uri}`"
            )
        _migrate(path)
    client = _fresh_client(location.uri)
    _follow_move(location, path)
    return client


@_tidily()
def adapt_copy(path: Path) -> None:
    """Give this MLflow's schema to a copy that nobody else uses, whatever runs it holds."""
    if _has_other_schema(_engine(path)):
        _migrate(path)


def _engine(path: Path) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(
        sqlite_uri(path), poolclass=sqlalchemy.NullPool, connect_args={"timeout": 60}
    )


def _has_other_schema(engine: sqlalchemy.Engine) -> bool:
    """Ask before MLflow opens it: if it misses a table, it upgrades in place without a word."""
    return _get_schema_version(engine) not in (None, _get_latest_schema_revision())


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
        _draft(path).rename(path)


def _draft(path: Path) -> Path:
    """An empty database with this MLflow's schema, beside a path whose lock we hold."""
    for leftover in path.parent.glob(".capbench-new-*"):
        leftover.unlink()
    draft = path.with_name(f".capbench-new-{os.urandom(6).hex()}")
    _fresh_client(sqlite_uri(draft))
    return draft


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def _is_all_ours(path: Path) -> bool:
    """A database with anyone else's experiments may still be in use by their older MLflow."""
    with closing(sqlite3.connect(path, timeout=60)) as database:
        query = "SELECT 1 FROM runs WHERE experiment_id NOT IN "
        query += "(SELECT experiment_id FROM experiment_tags WHERE key LIKE 'capbench.%')"
        return database.execute(query).fetchone() is None


def _migrate(path: Path) -> None:
    """Give a database of another MLflow this one's schema, and keep a copy as it was."""
    backup = path.with_name(f"{path.name}.before-mlflow-{mlflow.__version__}")
    with _lock(path):
        if not backup.exists():
            with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(backup)) as copy:
                old.backup(copy)
        try:
            _upgrade_db(_engine(path))
        except CommandError:  # it does not know a later MLflow's schema
            _downgrade(path)


def _downgrade(path: Path) -> None:
    """Keep the experiments and runs, with the columns that this MLflow knows."""
    draft = _draft(path)
    with closing(sqlite3.connect(draft)) as new:
        new.execute("ATTACH ? AS later", [str(path)])
        for table in _TABLES:
            names = new.execute("SELECT name FROM pragma_table_info(?, 'main')", [table])
            columns = ", ".join(f'"{name}"' for (name,) in names)
            new.execute(f"DELETE FROM main.{table}")
            new.execute(f"INSERT INTO main.{table} SELECT {columns} FROM later.{table}")
        new.commit()
        with closing(sqlite3.connect(path, timeout=60)) as replaced:
            new.backup(replaced)
    draft.unlink()


def _open_database_server(uri: str) -> MlflowClient:
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        if uri.startswith("postgresql"):
            connection.execute(
                sqlalchemy.text("SELECT pg_advisory_lock(:key)"), {"key": _POSTGRES_LOCK}
            )
            connection.commit()
        if _has_other_schema(engine):
            raise StoreError(
                f"the database has the schema of another MLflow than this one, {mlflow.__version__}"
                ". Install the MLflow that wrote it, or, if that is older, make a backup and run "
                "`mlflow db upgrade` with the database's address"
            )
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
