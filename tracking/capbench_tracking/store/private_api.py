"""All that we use of MLflow which is not public, but for the tables in `rows.py`.

Under an untested MLflow nothing here changes a database, and a part that is missing is a clear
error. What imports MLflow must be called under `quiet_mlflow`, as `Caller.call` does.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from capbench_tracking.errors import StoreError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.utils.rest_utils import MlflowHostCreds
    from sqlalchemy import Engine

# To move these on, install the new MLflow, edit them, and run the tests of the store.
TESTED_RELEASE = "3.18"
TESTED_SCHEMA = "f4a9b2c7d1e6"
INSTALL_TESTED = f"pip install 'mlflow=={TESTED_RELEASE}.*'"


@cache
def mlflow_version() -> str:
    return metadata.version("mlflow")


def is_tested_mlflow() -> bool:
    """Return whether the installed MLflow has the release and the schema that we test with."""
    is_tested_release = mlflow_version().startswith(f"{TESTED_RELEASE}.")
    return is_tested_release and schemas().latest == TESTED_SCHEMA


def untested(what: str) -> StoreError:
    """Return the error for something that cannot be done with the installed MLflow."""
    return StoreError(
        f"capbench cannot {what} with MLflow {mlflow_version()}, which it was not tested with. "
        f"Upgrade capbench, or run: {INSTALL_TESTED}"
    )


@contextmanager
def _needed_to(what: str) -> Iterator[None]:
    """Turn a private part that has moved or changed its arguments into a clear error."""
    try:
        yield
    except (ImportError, AttributeError, TypeError):
        if is_tested_mlflow():
            raise
        raise untested(what) from None


class Schemas(NamedTuple):
    """The Alembic revisions that the installed MLflow knows, and the one that it writes."""

    known: set[str]
    latest: str


@cache
def schemas() -> Schemas:
    """Read the revisions from MLflow's migration files, since importing them would take seconds."""
    package = Path(getattr(find_spec("mlflow"), "origin", "")).parent
    files = package.glob("store/db_migrations/versions/*.py")
    text = "\n".join(file.read_text("utf-8") for file in files)
    known = set(re.findall(r'(?m)^revision\b[^=]*= "(\w+)"', text))
    superseded = " ".join(re.findall(r"(?m)^down_revision\b[^=]*= (\([^)]*|.*)", text))
    latest = [revision for revision in known if revision not in superseded]
    if len(latest) != 1:
        raise untested("tell a database's schema")
    return Schemas(known, latest[0])


def upgrade(engine: "Engine") -> None:
    """Give a database the latest schema, in place."""
    with _needed_to("upgrade a database"):
        from mlflow.store.db.utils import _upgrade_db

    _upgrade_db(engine)


def _store_of(client: "MlflowClient") -> Any:
    """Return the object that does a client's work. Its class depends on the tracking URI."""
    return client._tracking_client.store


def engine_of(client: "MlflowClient") -> "Engine":
    """Return the engine of a client that reaches a database itself."""
    engine: Engine = _store_of(client).engine
    return engine


def server_of(client: "MlflowClient") -> "MlflowHostCreds | None":
    """Return a server's address and what the client logs in with. A plugin's store has none."""
    with _needed_to("use a server"):
        store = _store_of(client)
        return store.get_host_creds() if hasattr(store, "get_host_creds") else None


def has_login(client: "MlflowClient") -> bool:
    """Return whether the client tells its server who it is."""
    server = server_of(client)
    with _needed_to("use a server"):
        return bool(server and (server.username or server.token or "@" in server.host))


def server_sees_files(client: "MlflowClient", run_id: str) -> bool:
    """Ask the server whether a run has any files. The client would look on our own disk."""
    with _needed_to("check a server's folder"):
        from mlflow.utils.rest_utils import http_request_safe

        path = "/api/2.0/mlflow/artifacts/list"
        reply = http_request_safe(server_of(client), path, "GET", params={"run_id": run_id})
    return bool(reply.json().get("files"))


def repository(artifacts: str, tracking_uri: str) -> "ArtifactRepository":
    """Open a run's files. The client caches its own by run id, which a copied store shares."""
    with _needed_to("reach a run's files"):
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(artifacts, tracking_uri=tracking_uri)
