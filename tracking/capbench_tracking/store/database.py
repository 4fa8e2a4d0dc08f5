"""A store with no server: made safely, and mended when its folder has moved."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlalchemy

from capbench_tracking.errors import InputError, StoreError
from capbench_tracking.store import private_api
from capbench_tracking.store.location import Location, sqlite_uri
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.quiet import quiet_mlflow

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Tags an experiment whose artifacts lie beside the database, with their folder's name.
FOLDER_TAG = "capbench.folder"
# Tags an experiment of a release that marks the databases which it creates.
MARKING_TAG = "capbench.marks_databases"
_MARK = 0x63617062  # "capb": SQLite's application id, and the key of our lock in PostgreSQL
# The tables that are filled in a new database, or by capbench.
_TABLES = {"alembic_version", "workspaces", "experiments", "experiment_tags", "runs", "tags"}
_TABLES |= {"params", "metrics", "latest_metrics"}


def open_database(location: Location, notify: Callable[[str], None], *, create: bool) -> Any:
    """The engine of a database, which is made if it is new. Two processes may do so at once.

    The only schema that it ever changes is that of an SQLite store which capbench created.
    """
    path = location.database
    if path is None:
        return _open_database_server(location, create)
    if not path.exists():
        _create(location, path)
    elif _is_older(_engine(path), location, create):
        with location.lock(), quiet_mlflow():
            if _is_older(_engine(path), location, create):  # unless another process was first
                notify(_upgrade(location, path))
    _follow_move(location, path)
    engine = _pooled_engine(location.uri)
    engine.dispose()  # the file may have been replaced since it was last open
    return engine


@lru_cache(maxsize=8)
def _pooled_engine(uri: str) -> sqlalchemy.Engine:
    """Kept for the next opening, with the statements that it has compiled."""
    engine = sqlalchemy.create_engine(uri, connect_args={"timeout": 60})
    sqlalchemy.event.listen(engine, "connect", _keep_journal)
    return engine


def upgrade_copy(path: Path, original: Location) -> None:
    """Give this MLflow's schema to a copy of ours that nobody else uses."""
    if _is_older(_engine(path), original, create=False):
        with quiet_mlflow():
            private_api.upgrade(_engine(path))


def _engine(path: Path) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(
        sqlite_uri(path), poolclass=sqlalchemy.NullPool, connect_args={"timeout": 60}
    )


def _is_older(engine: sqlalchemy.Engine, location: Location, create: bool) -> bool:
    """Whether an older MLflow wrote it. Any other database that is not this MLflow's is refused.

    Ask before MLflow opens it: if it misses a table, it upgrades in place without a word.
    """
    known, latest = private_api.schemas()
    revision = None
    tables = sqlalchemy.inspect(engine).get_table_names()
    if "alembic_version" in tables:
        with engine.connect() as connection:
            revision = connection.exec_driver_sql(
                "SELECT version_num FROM alembic_version"
            ).scalar()
    if revision == latest:
        return False
    if not tables and create:
        with quiet_mlflow():
            new_client(location)  # it makes the tables
        return False
    if "experiments" not in tables:
        advice = " Name a new file or an empty database" if create else ""
        raise InputError(f"{location} is no store: it has none of MLflow's tables.{advice}")
    if revision is not None and revision not in known:
        raise StoreError(
            f"{location} was written by a newer MLflow than this one, {version('mlflow')}, and is "
            "left as it is. Upgrade MLflow to open it"
        )
    return True


def _not_ours(location: Location) -> StoreError:
    return StoreError(
        f"{location} has the schema of an older MLflow than this one, {version('mlflow')}. "
        "capbench did not create it, and leaves it as it is. Install the MLflow that wrote it, or "
        "make a backup and run `mlflow db upgrade` with the database's address"
    )


def new_client(location: Location) -> "MlflowClient":
    """Call it under `quiet_mlflow`."""

    from mlflow import MlflowClient

    client = MlflowClient(location.uri)
    if location.database is not None and private_api.is_tested_mlflow():
        # MLflow keeps connections by URI, and they would outlive a file that is replaced.
        engine = private_api.engine_of(client)
        engine.dispose()
        if not sqlalchemy.event.contains(engine, "connect", _keep_journal):
            sqlalchemy.event.listen(engine, "connect", _keep_journal)
    return client


def _keep_journal(database: sqlite3.Connection, record: object) -> None:
    """As safe as deleting it after every commit, and faster. WAL would not be safe on NFS."""
    if database.execute("PRAGMA journal_mode").fetchone() == ("delete",):
        database.execute("PRAGMA journal_mode = PERSIST")


def _create(location: Location, path: Path) -> None:
    """Build the file under another name, so that a kill never leaves half a schema."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with location.lock():
        if path.exists():
            return
        prefix = f".capbench-new-{checksum(path.name.encode(errors='replace'))[:8]}-"
        for leftover in path.parent.glob(f"{prefix}*"):
            leftover.unlink()
        draft = path.with_name(prefix + os.urandom(6).hex())
        with quiet_mlflow():
            new_client(Location(sqlite_uri(draft)))
        with closing(sqlite3.connect(draft)) as database:
            database.execute(f"PRAGMA application_id = {_MARK}")
        draft.rename(path)


def _was_created_by_us(database: sqlite3.Connection) -> bool:
    """By its mark. The first two releases left none, so theirs must hold nothing but their own."""

    def count(rows: str, *values: str) -> int:
        return int(database.execute(f"SELECT count(*) FROM {rows}", values).fetchone()[0])

    if database.execute("PRAGMA application_id").fetchone() == (_MARK,):
        return True
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    if any(
        count(f'"{name}"') for (name,) in tables if name not in _TABLES and name[:7] != "sqlite_"
    ):
        return False
    untagged = "experiment_id NOT IN (SELECT experiment_id FROM experiment_tags WHERE key = ?)"
    others = count(f"experiments WHERE experiment_id != 0 AND {untagged}", FOLDER_TAG)
    others += count(f"runs WHERE {untagged}", FOLDER_TAG)
    return (
        not others
        and count(f"experiments WHERE experiment_id != 0 AND {untagged}", MARKING_TAG) > 0
    )


def _upgrade(location: Location, path: Path) -> str:
    """Give a store of ours this MLflow's schema, after a fresh backup. Says what it did."""
    if not private_api.is_tested_mlflow():
        raise StoreError(
            f"{location} has the schema of an older MLflow than this one, {version('mlflow')}, "
            "which capbench was not tested with. Make a backup and run `mlflow db upgrade` with "
            f"the database's address, or run: {private_api.INSTALL_TESTED}"
        )
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    backup = path.with_name(f"{path.name}.before-mlflow-{version('mlflow')}-{stamp}")
    with closing(sqlite3.connect(path, timeout=60)) as database:
        if not _was_created_by_us(database):
            raise _not_ours(location)
        with closing(sqlite3.connect(backup)) as copy:
            database.backup(copy)
    try:
        private_api.upgrade(_engine(path))
    except Exception as error:
        raise StoreError(
            f"MLflow could not upgrade {path}: {error}. A backup is {backup}"
        ) from None
    return f"Upgraded {path} for MLflow {version('mlflow')}. A backup is {backup}."


def _open_database_server(location: Location, create: bool) -> Any:
    engine = sqlalchemy.create_engine(location.uri, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        if location.uri.startswith("postgresql"):
            connection.execute(sqlalchemy.text("SELECT pg_advisory_lock(:key)"), {"key": _MARK})
            connection.commit()
        if _is_older(engine, location, create):
            raise _not_ours(location)
    return sqlalchemy.create_engine(location.uri, pool_pre_ping=True)


def _follow_move(location: Location, path: Path) -> None:
    """MLflow's artifact paths are absolute, so a copy would go on using the original's files."""
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        experiments = database.execute(
            "SELECT experiment_id, artifact_location, value FROM experiments "
            "JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            [FOLDER_TAG],
        ).fetchall()
        for experiment, stored, name in experiments:
            here = location.artifact_folder(name)
            if stored != here:
                if not private_api.is_tested_mlflow():
                    raise private_api.untested(f"open the moved or copied store {path.parent}")
                database.execute(
                    "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
                    "WHERE experiment_id = ?",
                    [here, experiment],
                )
                database.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    [here, experiment],
                )
