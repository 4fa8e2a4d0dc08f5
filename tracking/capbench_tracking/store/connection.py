"""Calls to MLflow: silent, patient with a server that is away, and clear when they fail."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from filelock import Timeout
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from capbench_tracking.errors import CapbenchError, Forbidden, StoreError
from capbench_tracking.store import private_api
from capbench_tracking.store.database import new_client, open_database
from capbench_tracking.store.location import Location, patience
from capbench_tracking.store.quiet import quiet_mlflow
from capbench_tracking.store.rows import Tables
from capbench_tracking.store.trouble import cause_of, http_status, is_away

if TYPE_CHECKING:
    from mlflow import MlflowClient

P = ParamSpec("P")
T = TypeVar("T")

_AWAY = retry_if_exception(is_away)
_PAUSES = wait_exponential(0.5, max=5)


class Connection:
    """A client for one store. `notify` gets what the user should hear while they wait."""

    def __init__(self, location: Location, notify: Callable[[str], None], *, create: bool) -> None:
        self.location = location
        self.notify = notify
        self.patience = 0.0  # a store that was never there is not waited for
        self.tables: Tables | None = None  # of a database; None for a server
        self.has_login = False  # whether we tell a server who we are
        if location.is_server:
            self.call(self.client.search_experiments, max_results=1)
            server = self.call(private_api.server_of, self.client)
            self.has_login = bool(
                server and (server.username or server.token or "@" in server.host)
            )
        else:
            self.tables = Tables(self.patiently(open_database, location, notify, create=create))
        self.patience = patience()

    @cached_property
    def client(self) -> "MlflowClient":
        """Made on first use, since importing MLflow takes longer than most commands do."""
        client: MlflowClient = self.call(new_client, self.location)
        return client

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call MLflow."""
        return self.patiently(quiet_mlflow()(function), *args, **kwargs)

    def patiently(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call on the store. Repeating the call must do no harm, since an answer can get lost."""
        began = time.monotonic()
        retrying = Retrying(retry=_AWAY, wait=_PAUSES, before_sleep=self._tell, reraise=True)
        retrying.stop = stop_after_delay(self.patience)
        try:
            result = retrying(function, *args, **kwargs)
        except CapbenchError:
            raise
        except Exception as error:
            waited = time.monotonic() - began
            tried = f", for {waited:.0f} s" if retrying.statistics["idle_for"] else ""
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
