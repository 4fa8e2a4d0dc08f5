"""Another store, opened to be read without any change to it."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import sqlalchemy
from sqlalchemy.exc import SQLAlchemyError

from capbench_tracking.errors import QueryError, StoreError
from capbench_tracking.store.connection import quiet_mlflow
from capbench_tracking.store.location import Location, sqlite_uri
from capbench_tracking.store.store import Store
from capbench_tracking.store.trouble import cause_of

_SERVED = "mlflow-artifacts:"


def _copy(database: Path, copy: Path) -> None:
    """Opening a store mends its paths and its schema, so a copy is opened, with the same files."""
    (copy.parent / "artifacts").symlink_to(database.parent / "artifacts")
    served = (database.parent / "mlartifacts").as_uri()  # if it is a copy of a server's folder
    with closing(sqlite3.connect(copy)) as ours, ours:
        with closing(
            sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=60)
        ) as theirs:
            theirs.backup(ours)
        ours.execute(
            "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", [_SERVED, served]
        )
    with quiet_mlflow():
        from capbench_tracking.store.database import adapt_copy

        adapt_copy(copy)


def _has_tables(uri: str) -> bool:
    """MLflow would make them in a database that has none."""
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    return bool(sqlalchemy.inspect(engine).has_table("experiments"))


@contextmanager
def source_store(location: Location, notify: Callable[[str], None]) -> Iterator[Store]:
    if location.is_new:
        raise QueryError(f"{location.folder} is no store: it has no {Path(location.uri).name}")
    with tempfile.TemporaryDirectory(prefix="capbench-") as folder:
        opened = location
        try:
            if location.database is not None:
                _copy(location.database, Path(folder, "mlflow.db"))
                opened = replace(location, uri=sqlite_uri(Path(folder, "mlflow.db")))
            elif not location.is_server and not _has_tables(location.uri):
                raise QueryError(f"{location} is no store: it has none of MLflow's tables")
            store = Store(opened, notify)
        except (sqlite3.Error, SQLAlchemyError, StoreError) as error:
            raise QueryError(
                f"{location} is no store that can be read: {cause_of(error)}"
            ) from None
        if not store.scenarios():
            project = f" in the project {location.project}" if location.project else ""
            raise QueryError(
                f"{location} has no results{project}. For another, give --from-project"
            )
        yield store
