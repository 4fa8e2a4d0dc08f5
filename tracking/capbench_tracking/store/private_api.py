"""All that we use of MLflow which is not public. A test fails if MLflow changes it.

Import it only under `quiet_mlflow`, as `Connection.call` runs things.
"""

from typing import Any

from alembic.script import ScriptDirectory
from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.db import utils as schemas
from mlflow.store.tracking.dbmodels import models
from mlflow.utils.rest_utils import http_request_safe
from sqlalchemy import Engine


def engine_of(client: MlflowClient) -> Any:
    """That of a database which the client reaches itself; None for a server."""
    return getattr(client._tracking_client.store, "engine", None)


def server_of(client: MlflowClient) -> Any:
    """A server's `host`, with the `username` and the `token` that it gets; None for a database."""
    credentials = getattr(client._tracking_client.store, "get_host_creds", None)
    return credentials() if credentials else None


def files_on_server(client: MlflowClient, run: str) -> list[Any]:
    """A run's files as the server sees them. The client would look on our own disk."""
    path = "/api/2.0/mlflow/artifacts/list"
    answer = http_request_safe(server_of(client), path, "GET", params={"run_id": run})
    return list(answer.json().get("files", ()))


def repository(artifacts: str, store: str) -> Any:
    """For a run's files. The client's own are cached by run id, which a copied store shares."""
    return get_artifact_repository(artifacts, tracking_uri=store)


def table(name: str) -> Any:
    """One of MLflow's tables, such as "Run"."""
    return getattr(models, f"Sql{name}").__table__


def revision_of(engine: Engine) -> str | None:
    """That of a database's schema."""
    revision: str | None = schemas._get_schema_version(engine)
    return revision


def latest_revision() -> str:
    return str(schemas._get_latest_schema_revision())


def known_revisions() -> set[str]:
    scripts = ScriptDirectory.from_config(schemas._get_alembic_config("sqlite://"))
    return {script.revision for script in scripts.walk_revisions()}


def upgrade(engine: Engine) -> None:
    """Give a database the latest schema, in place."""
    schemas._upgrade_db(engine)
