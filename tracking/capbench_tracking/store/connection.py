"""Calls to MLflow: silent, patient with a server that is away, and clear when they fail."""

import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from filelock import Timeout
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from capbench_tracking.errors import CapbenchError, Forbidden, StoreError
from capbench_tracking.store.location import Location, patience
from capbench_tracking.store.trouble import cause_of, http_status, is_away

if TYPE_CHECKING:
    from mlflow import MlflowClient

P = ParamSpec("P")
T = TypeVar("T")

# Without these MLflow calls hosts of its own.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_ENVIRONMENT = OFFLINE | {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # we retry, and say so
}
_LOGGERS = ("mlflow", "alembic", "sqlalchemy.engine", "huey", "urllib3")
_AWAY = retry_if_exception(is_away)
_PAUSES = wait_exponential(0.5, max=5)


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Silence MLflow for one call, and leave the caller's environment and loggers as they were."""
    wanted = {"MLFLOW_HTTP_REQUEST_TIMEOUT": os.environ.get("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")}
    if os.environ.get("MLFLOW_TRACKING_TOKEN") or os.environ.get("MLFLOW_TRACKING_PASSWORD"):
        wanted["NETRC"] = os.devnull  # a `default` entry in ~/.netrc would take their place
    before = {name: os.environ.get(name) for name in (*_ENVIRONMENT, *wanted)}
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    states = [(logger.level, logger.handlers[:], logger.propagate) for logger in loggers]
    os.environ.update(_ENVIRONMENT | wanted)
    try:
        with warnings.catch_warnings(action="ignore"):
            import mlflow  # noqa: F401 (the first import sets these loggers up)

            if not states[0][1]:
                states[0] = (loggers[0].level, loggers[0].handlers[:], loggers[0].propagate)
            for logger in loggers:
                logger.handlers, logger.propagate = [logging.NullHandler()], False
            yield
    finally:
        for logger, (level, handlers, propagate) in zip(loggers, states, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            if logger.level != level:
                logger.setLevel(level)
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class Connection:
    """A client for one store. `notify` gets what the user should hear while they wait."""

    def __init__(self, location: Location, notify: Callable[[str], None], *, create: bool) -> None:
        self.location = location
        self.notify = notify
        self.patience = 0.0  # a store that was never there is not waited for
        self.client: MlflowClient = self.call(self._open, create)
        self.call(self.client.search_experiments, max_results=1)
        with quiet_mlflow():
            from capbench_tracking.store import private_api

            self.engine = private_api.engine_of(self.client)
            server = private_api.server_of(self.client)
        # Whether we tell a server who we are.
        self.has_login = bool(server and (server.username or server.token or "@" in server.host))
        self.patience = patience()

    def _open(self, create: bool) -> "MlflowClient":
        from mlflow import MlflowClient

        from capbench_tracking.store import database

        if self.location.is_server:
            return MlflowClient(self.location.uri)
        return database.open_client(self.location, self.notify, create=create)

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call MLflow. Repeating the call must do no harm, since an answer can get lost."""
        began = time.monotonic()
        retrying = Retrying(retry=_AWAY, wait=_PAUSES, before_sleep=self._tell, reraise=True)
        retrying.stop = stop_after_delay(self.patience)
        try:
            result = retrying(quiet_mlflow()(function), *args, **kwargs)
        except CapbenchError:
            raise
        except Exception as error:
            tried = (
                f", for {time.monotonic() - began:.0f} s" if retrying.statistics["idle_for"] else ""
            )
            # The chain is cut because MLflow's own message may quote credentials.
            kind = Forbidden if http_status(error) == 403 else StoreError
            raise kind(f"the store {self.location}: {cause_of(error)}{tried}") from None
        if retrying.statistics["idle_for"]:
            self.notify("The store is back.")
        return result

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the store's lock. Its holder may be waiting for a server with more patience."""
        lock = self.location.lock()
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=1)
            if not lock.is_locked:  # outside the handler, or the lock would be named as the cause
                self.call(self.client.search_experiments, max_results=1)
        try:
            yield
        finally:
            lock.release()

    def _tell(self, state: Any) -> None:
        if state.attempt_number == 1:
            cause = cause_of(state.outcome.exception())
            self.notify(
                f"The store does not answer ({cause}). Waiting up to {self.patience:.0f} s."
            )

    def pages(self, search: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        """Every run or experiment of a paged search, each once.

        MLflow pages by offset, so one comes twice if another is added ahead of it meanwhile.
        """
        found: dict[str, Any] = {}
        token = None
        while True:
            page = self.call(search, *args, page_token=token, **kwargs)
            for each in page:
                found[each.info.run_id if hasattr(each, "info") else each.experiment_id] = each
            if not (token := page.token):
                return list(found.values())
