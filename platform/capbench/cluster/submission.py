"""What is uploaded for a job, and the check that its results have somewhere to go."""

import io
import os
import pickle
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from capbench.errors import InputError
from capbench.runs.options import Options
from capbench.runs.order import Order, order_of
from capbench.scenario.loading import Scenario
from capbench_tracking.store.location import Location

FILE = "submission.pickle"
_CREDENTIALS = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")

START_A_SERVER = (
    "A job's results need an MLflow server that the cluster's head can reach. Start one there:\n"
    "  MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= "
    "mlflow server --backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port 5000\n"
    "and submit with --tracking-uri http://127.0.0.1:5000"
)


@dataclass(frozen=True, repr=False)
class Submission:
    """An order for a cluster. An empty URI in it means the cluster's own server.

    It travels as a file, since Ray shows a job's command and environment in its logs and pages.
    """

    order: Order
    credentials: dict[str, str]

    def write(self, folder: Path) -> None:
        """Lay out the job's working folder: the code, and this."""
        zipfile.ZipFile(io.BytesIO(self.order.archive())).extractall(folder)
        (folder / FILE).write_bytes(pickle.dumps(self))


def server(tracking_uri: str, project: str | None) -> Location:
    """A tracking URI, if it is a server's. Files on a node would be lost with the job's folder."""
    location = Location.of(tracking_uri, project) if tracking_uri else None
    if location is None or not location.is_server:
        cause = f"{location} is no server" if location else "no tracking server is named"
        raise InputError(f"{cause}. {START_A_SERVER}")
    return location


def submission_of(
    scenarios: Sequence[Scenario], options: Options, tracking_uri: str | None, project: str | None
) -> Submission:
    """Resolve here all that the cluster could not: policies, versions, the owner, provenance."""
    uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    location = server(uri, project) if uri else replace(Location.of(None, project), uri="")
    credentials = {name: os.environ[name] for name in _CREDENTIALS if name in os.environ}
    order = order_of(scenarios, location, options)
    return Submission(replace(order, shipped=order.archive()), credentials)
