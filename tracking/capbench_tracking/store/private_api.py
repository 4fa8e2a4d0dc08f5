"""All that we use of MLflow which is not public. A test fails if MLflow changes it.

What imports MLflow must be called under `quiet_mlflow`, as `Connection.call` runs things.
"""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow import MlflowClient


def engine_of(client: "MlflowClient") -> Any:
    """That of a database which the client reaches itself."""
    return client._tracking_client.store.engine


def server_of(client: "MlflowClient") -> Any:
    """A server's `host`, with the `username` and the `token` that it gets; None for a database."""
    credentials = getattr(client._tracking_client.store, "get_host_creds", None)
    return credentials() if credentials else None


def files_on_server(client: "MlflowClient", run: str) -> list[Any]:
    """A run's files as the server sees them. The client would look on our own disk."""
    from mlflow.utils.rest_utils import http_request_safe

    path = "/api/2.0/mlflow/artifacts/list"
    answer = http_request_safe(server_of(client), path, "GET", params={"run_id": run})
    return list(answer.json().get("files", ()))


def repository(artifacts: str, store: str) -> Any:
    """For a run's files. The client's own are cached by run id, which a copied store shares."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(artifacts, tracking_uri=store)


@cache
def revisions() -> tuple[set[str], str]:
    """All the schemas that this MLflow knows, and its own. Importing it would take seconds."""
    package = Path(getattr(find_spec("mlflow"), "origin", "")).parent
    text = "\n".join(
        p.read_text("utf-8") for p in package.glob("store/db_migrations/versions/*.py")
    )
    known = set(re.findall(r'(?m)^revision\b[^=]*= "(\w+)"', text))
    earlier = " ".join(re.findall(r"(?m)^down_revision\b[^=]*= (\([^)]*|.*)", text))
    (latest,) = (revision for revision in known if revision not in earlier)
    return known, latest


def upgrade(engine: Any) -> None:
    """Give a database the latest schema, in place."""
    from mlflow.store.db.utils import _upgrade_db

    _upgrade_db(engine)
