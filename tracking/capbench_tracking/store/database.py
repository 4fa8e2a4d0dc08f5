"""Opening a store with no server: it is made if it is new, and mended if its folder has moved."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy

from capbench_tracking.drafts import draft_of
from capbench_tracking.errors import InputError
from capbench_tracking.store import private_api, schema
from capbench_tracking.store.location import Location, sqlite_uri
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.quiet import quiet_mlflow
from capbench_tracking.store.schema import BUSY_SECONDS, FOLDER_TAG, MARK, State

if TYPE_CHECKING:
    from mlflow import MlflowClient


def open_database(
    location: Location, notify: Callable[[str], None], *, create: bool
) -> sqlalchemy.Engine:
    """Return the engine of a database. Two processes may open, and so make, one at once.

    The only schema that this ever changes is that of an SQLite store which capbench created.
    """
    path = location.database
    if path is None:
        return _open_database_server(location, create)
    if not path.exists():
        _create_file(location, path)
    elif _prepare(schema.file_engine(path), location, create) is State.OLDER:
        with location.lock(), quiet_mlflow():
            # Another process may have upgraded it while we waited for the lock.
            if schema.state_of(schema.file_engine(path), location) is State.OLDER:
                notify(schema.upgrade_with_backup(location, path))
    _follow_move(location, path)
    engine = _pooled_engine(location.uri)
    engine.dispose()  # The file may have been replaced since it was last open.
    return engine


def _open_database_server(location: Location, create: bool) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(location.uri, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        if location.uri.startswith("postgresql"):
            # Only one process at a time may make the tables. Closing the connection unlocks it.
            connection.execute(sqlalchemy.text("SELECT pg_advisory_lock(:key)"), {"key": MARK})
            connection.commit()
        if _prepare(engine, location, create) is State.OLDER:
            raise schema.not_ours(location)
    return sqlalchemy.create_engine(location.uri, pool_pre_ping=True)


def _prepare(engine: sqlalchemy.Engine, location: Location, create: bool) -> State:
    """Return CURRENT or OLDER, and refuse any other database. `create` fills an empty one."""
    state = schema.state_of(engine, location)
    if state is State.EMPTY and create:
        with quiet_mlflow():
            new_client(location)  # MLflow's client makes the tables.
        return State.CURRENT
    if state in (State.EMPTY, State.FOREIGN):
        advice = " Name a new file or an empty database" if create else ""
        raise InputError(f"{location} is no store: it has none of MLflow's tables.{advice}")
    return state


def upgrade_copy(path: Path, original: Location) -> None:
    """Give the installed MLflow's schema to a temporary copy of a database."""
    engine = schema.file_engine(path)
    if _prepare(engine, original, create=False) is State.OLDER:
        with quiet_mlflow():
            private_api.upgrade(engine)


@lru_cache(maxsize=8)
def _pooled_engine(uri: str) -> sqlalchemy.Engine:
    """The engine is kept for the next opening, with the statements that it has compiled."""
    engine = sqlalchemy.create_engine(uri, connect_args={"timeout": BUSY_SECONDS})
    sqlalchemy.event.listen(engine, "connect", _keep_journal)
    return engine


def new_client(location: Location) -> "MlflowClient":
    """Return MLflow's client for a store. Call this under `quiet_mlflow`."""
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
    """Keep SQLite's journal file between commits, which is as safe as deleting it, and faster.

    A write-ahead log would be faster still, but is not safe on NFS.
    """
    if database.execute("PRAGMA journal_mode").fetchone() == ("delete",):
        database.execute("PRAGMA journal_mode = PERSIST")


def _create_file(location: Location, path: Path) -> None:
    """Build an SQLite store as a draft, so that a kill never leaves half a schema."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name_hash = checksum(path.name.encode(errors="replace"))[:8]
    prefix = f".capbench-new-{name_hash}-"
    with location.lock():
        if path.exists():
            return
        for leftover in path.parent.glob(f"{prefix}*"):
            leftover.unlink()
        with draft_of(path, prefix=prefix) as draft:
            with quiet_mlflow():
                new_client(Location(sqlite_uri(draft)))
            with closing(sqlite3.connect(draft)) as database:
                database.execute(f"PRAGMA application_id = {MARK}")


def point_runs_at(database: sqlite3.Connection, experiment_id: int, address: str) -> None:
    """Record that the files of an experiment's runs are below an address."""
    database.execute(
        "UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts' "
        "WHERE experiment_id = ?",
        [address, experiment_id],
    )


def _follow_move(location: Location, path: Path) -> None:
    """Point a store that was moved or copied at the files beside it.

    MLflow's addresses are absolute, so a copy would otherwise go on using the original's files.
    """
    with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as database, database:
        experiments = database.execute(
            "SELECT experiment_id, artifact_location, value FROM experiments "
            "JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            [FOLDER_TAG],
        ).fetchall()
        for experiment_id, stored_address, folder_name in experiments:
            address = location.artifact_folder(folder_name)
            if stored_address == address:
                continue
            if not private_api.is_tested_mlflow():
                raise private_api.untested(f"open the moved or copied store {path.parent}")
            point_runs_at(database, experiment_id, address)
            database.execute(
                "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                [address, experiment_id],
            )
