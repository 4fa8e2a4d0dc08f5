"""What is uploaded for a job, and the check that its results have somewhere to go."""

import hashlib
import importlib.metadata
import json
import os
import pickle
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from capbench.errors import InputError
from capbench.execution import archives
from capbench.execution.ray.shipping import archive_of
from capbench.jobs import start
from capbench.runs.options import Options
from capbench.runs.plan import Plan, plans_of
from capbench.scenario.scenario import Scenario
from capbench.tuning.search_options import SearchOptions
from capbench_tracking.store.location import Location

FILE = "submission.pickle"
_LARGE = 2**14  # bytes
_UPLOAD_BYTES = 100 * 2**20 - 2**18  # Ray's limit, less room for the zip's own records
WINNERS = "capbench's winners: "  # begins the line of a job's log that has them, as JSON
_CERTIFICATES = ("MLFLOW_TRACKING_SERVER_CERT_PATH", "MLFLOW_TRACKING_CLIENT_CERT_PATH")
_PASSED_ON = (
    *("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN"),
    *("MLFLOW_TRACKING_INSECURE_TLS", *_CERTIFICATES, "MLFLOW_WORKSPACE"),
    *("MLFLOW_HTTP_REQUEST_TIMEOUT", "CAPBENCH_PATIENCE"),
)

START_A_SERVER = (
    "A job's results need an MLflow server that the cluster's head can reach. Start one there:\n"
    "  MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= "
    "mlflow server --backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port 5000\n"
    "and submit with --tracking-uri http://127.0.0.1:5000"
)


@dataclass(frozen=True, repr=False)
class Submission:
    """A run for a cluster. An empty URI in its options means the cluster's own server.

    It travels as a file, since Ray shows a job's command and environment in its logs and pages.
    """

    plans: list[Plan]
    options: Options
    environment: dict[str, str]
    certificates: dict[str, bytes]  # by the variable that names each
    search_options: SearchOptions | None = None  # if it tunes first

    def enter(self, folder: Path) -> None:
        """Give the job's process these settings. `folder` is its own, for the certificates."""
        os.environ.update(self.environment)
        for name, content in self.certificates.items():
            (folder / name).write_bytes(content)
            os.environ[name] = str(folder / name)

    def _needs(self) -> dict[str, object]:
        """What `start` checks."""
        package = importlib.metadata.metadata("capbench")
        wanted = (
            re.match(r"([\w-]+).*>=([\d.]+)$", r) for r in package.get_all("Requires-Dist", [])
        )
        plugins = (plugin for plan in self.plans for plugin in plan.scenario.with_inner)
        by_value = any(plugin.code.pickled for plugin in plugins)
        unused = {"python-calamine", "markdown-it-py", *([] if self.search_options else ["optuna"])}
        return {
            "least python": package["Requires-Python"].lstrip(">="),
            "same python": "{}.{}".format(*sys.version_info) if by_value else None,
            "packages": {m[1]: m[2] for m in wanted if m and m[1] not in unused},
        }

    def write(self, folder: Path) -> None:
        """Lay out the job's working folder. Each large piece is a file, and so travels once."""
        folder.mkdir(parents=True, exist_ok=True)

        def stored(content: bytes) -> str:
            name = f"{hashlib.sha256(content).hexdigest()[:24]}.bin"
            if not (folder / name).exists():
                (folder / name).write_bytes(content)
            return name

        class Packer(pickle.Pickler):
            def persistent_id(self, thing: object) -> str | None:
                return stored(thing) if type(thing) is bytes and len(thing) > _LARGE else None

        with (folder / FILE).open("wb") as file:
            Packer(file).dump(self)
        needs = self._needs() | {"code": stored(self.options.shipped or b"")}
        (folder / start.NEEDS).write_text(json.dumps(needs))
        shutil.copyfile(start.__file__, folder / start.SCRIPT)
        shutil.copyfile(archives.__file__, folder / start.UNPACKER)
        if (size := sum(path.stat().st_size for path in folder.iterdir())) > _UPLOAD_BYTES:
            raise InputError(self._too_large(size))

    def _too_large(self, size: int) -> str:
        plugins = (plugin for plan in self.plans for plugin in plan.scenario.plugins)
        parts = {", ".join(plugin.data.files): len(plugin.data.archive) for plugin in plugins}
        parts["the code with its packages"] = len(self.options.shipped or b"")
        largest = sorted(parts, key=parts.__getitem__, reverse=True)[:3]
        listed = "; ".join(f"{name}, {parts[name] / 2**20:.0f} MiB" for name in largest if name)
        return (
            f"the job would upload {size / 2**20:.0f} MiB, and Ray takes at most 100: {listed}. "
            "Put large files on the nodes and annotate their parameters as str, install packages "
            "with --pip, or submit fewer policies at a time"
        )

    @staticmethod
    def read(folder: Path) -> "Submission":
        """What `write` has laid out."""

        @cache
        def content(name: str) -> bytes:
            return (folder / name).read_bytes()

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: str) -> bytes:
                return content(name)

        with (folder / FILE).open("rb") as file:
            submission: Submission = Unpacker(file).load()
        return submission


def server(tracking_uri: str, project: str | None) -> Location:
    """A tracking URI, if it is a server's. Files on a node would be lost with the job's folder."""
    location = Location.of(tracking_uri, project) if tracking_uri else None
    if location is None or not location.is_server:
        cause = f"{location} is no server" if location else "no tracking server is named"
        raise InputError(f"{cause}. {START_A_SERVER}")
    return location


def submission_of(
    scenarios: Sequence[Scenario],
    options: Options,
    tracking_uri: str | None = None,
    search: SearchOptions | None = None,
) -> Submission:
    """Resolve here all that the cluster could not: policies, versions, the owner, provenance."""
    uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    location = server(uri, options.location.project) if uri else replace(options.location, uri="")
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    # A path that is no file here is taken to be one on the head.
    paths = {name: Path(os.environ.get(name, "")) for name in _CERTIFICATES}
    certificates = {name: path.read_bytes() for name, path in paths.items() if path.is_file()}
    options = replace(options, location=location, shipped=archive_of(scenarios))
    return Submission(plans_of(scenarios, options), options, environment, certificates, search)
