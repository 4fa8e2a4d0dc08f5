"""Which of MLflow's schemas a database has, and upgrading one that capbench created."""

import os
import sqlite3
import time
from contextlib import closing
from enum import Enum, auto
from pathlib import Path

import sqlalchemy

from capbench_tracking.errors import StoreError
from capbench_tracking.store import private_api
from capbench_tracking.store.location import Location, sqlite_uri
from capbench_tracking.store.private_api import mlflow_version

BUSY_SECONDS = 60  # for which SQLite waits for another writer
MARK = 0x63617062  # "capb": SQLite's application id, and the key of our lock in PostgreSQL
# An experiment whose files lie beside the database has this tag, with their folder's name.
FOLDER_TAG = "capbench.folder"
# An experiment has this tag if its release gives `MARK` to the databases that it creates.
MARKING_TAG = "capbench.marks_databases"
# These are the tables that have rows in a new database, or get them from capbench.
_OUR_TABLES = {
    "alembic_version",
    "workspaces",
    "experiments",
    "experiment_tags",
    "runs",
    "tags",
    "params",
    "metrics",
    "latest_metrics",
}


class State(Enum):
    """What a database holds, as compared with the installed MLflow's schema."""

    EMPTY = auto()
    FOREIGN = auto()  # It has tables, but not MLflow's.
    OLDER = auto()
    CURRENT = auto()


def file_engine(path: Path) -> sqlalchemy.Engine:
    """Return an engine for an SQLite file that keeps no connection open."""
    return sqlalchemy.create_engine(
        sqlite_uri(path), poolclass=sqlalchemy.NullPool, connect_args={"timeout": BUSY_SECONDS}
    )


def state_of(engine: sqlalchemy.Engine, location: Location) -> State:
    """Return a database's state, or refuse one that a newer MLflow wrote.

    Ask before MLflow opens the database: if MLflow misses a table, it upgrades without a word.
    """
    schemas = private_api.schemas()
    tables = sqlalchemy.inspect(engine).get_table_names()
    revision = None
    if "alembic_version" in tables:
        with engine.connect() as connection:
            revision = connection.scalar(sqlalchemy.text("SELECT version_num FROM alembic_version"))
    if revision == schemas.latest:
        return State.CURRENT
    if not tables:
        return State.EMPTY
    if "experiments" not in tables:
        return State.FOREIGN
    if revision is not None and revision not in schemas.known:
        raise StoreError(
            f"{location} was written by a newer MLflow than this one, {mlflow_version()}, and is "
            "left as it is. Upgrade MLflow to open it"
        )
    return State.OLDER


def not_ours(location: Location) -> StoreError:
    """Return the error for an older database that is not capbench's to upgrade."""
    return StoreError(
        f"{location} has the schema of an older MLflow than this one, {mlflow_version()}. "
        "capbench did not create it, and leaves it as it is. Install the MLflow that wrote it, or "
        "make a backup and run `mlflow db upgrade` with the database's address"
    )


def _has_rows(database: sqlite3.Connection, source: str, *values: str) -> bool:
    return database.execute(f"SELECT 1 FROM {source} LIMIT 1", values).fetchone() is not None


def _was_created_by_us(database: sqlite3.Connection) -> bool:
    """Tell by the database's mark.

    The first two releases left none. A database without it counts as ours only if one of those
    has written to it, and if it holds nothing but capbench's own experiments.
    """
    if database.execute("PRAGMA application_id").fetchone() == (MARK,):
        return True
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    for (table,) in tables:
        is_expected = table in _OUR_TABLES or table.startswith("sqlite_")
        if not is_expected and _has_rows(database, f'"{table}"'):
            return False
    lacks_tag = "experiment_id NOT IN (SELECT experiment_id FROM experiment_tags WHERE key = ?)"
    experiments_without = f"experiments WHERE experiment_id != 0 AND {lacks_tag}"  # 0 is Default.
    if _has_rows(database, experiments_without, FOLDER_TAG):
        return False
    if _has_rows(database, f"runs WHERE {lacks_tag}", FOLDER_TAG):
        return False
    return _has_rows(database, experiments_without, MARKING_TAG)


def upgrade_with_backup(location: Location, path: Path) -> str:
    """Give an SQLite store of ours the installed MLflow's schema. Return what to tell the user."""
    version = mlflow_version()
    if not private_api.is_tested_mlflow():
        raise StoreError(
            f"{location} has the schema of an older MLflow than this one, {version}, which "
            "capbench was not tested with. Make a backup and run `mlflow db upgrade` with the "
            f"database's address, or run: {private_api.INSTALL_TESTED}"
        )
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    backup = path.with_name(f"{path.name}.before-mlflow-{version}-{stamp}")
    with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as database:
        if not _was_created_by_us(database):
            raise not_ours(location)
        with closing(sqlite3.connect(backup)) as copy:
            database.backup(copy)
    try:
        private_api.upgrade(file_engine(path))
    except Exception as error:
        message = f"MLflow could not upgrade {path}: {error}. A backup is {backup}"
        raise StoreError(message) from None
    return f"Upgraded {path} for MLflow {version}. A backup is {backup}."
