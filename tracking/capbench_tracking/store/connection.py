"""An open store: its back end, and the lock that keeps its writers apart."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import Timeout

from capbench_tracking.store import private_api
from capbench_tracking.store.backend import Backend
from capbench_tracking.store.calls import Caller
from capbench_tracking.store.client import ClientBackend
from capbench_tracking.store.database import open_database
from capbench_tracking.store.location import Location, patience
from capbench_tracking.store.rows import SqlBackend


class Connection(Caller):
    """An open store. With `create`, a database that does not exist yet is made."""

    def __init__(self, location: Location, notify: Callable[[str], None], *, create: bool) -> None:
        super().__init__(location, notify)
        self.has_login = False  # whether we tell a server who we are
        self.backend = self._open_server() if location.is_server else self._open_database(create)
        self.patience = patience()  # Set last, so that a store which was never there fails at once.

    def _open_server(self) -> Backend:
        self._ping()
        self.has_login = self.call(private_api.has_login, self.client)
        return ClientBackend(self)

    def _open_database(self, create: bool) -> Backend:
        """SQL is faster than MLflow's client, but is safe only on the tables that we know."""
        engine = self.with_retries(open_database, self.location, self.notify, create=create)
        if private_api.is_tested_mlflow():
            return SqlBackend(self, engine)
        return ClientBackend(self)

    def _ping(self) -> None:
        self.call(self.client.search_experiments, max_results=1)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the store's lock.

        Its holder may be waiting for a server with more patience than ours. So the store is
        asked every second, which ends the wait if it stays away.
        """
        lock = self.location.lock()
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=1)
            if not lock.is_locked:  # outside the handler, or the lock would be named as the cause
                self._ping()
        try:
            yield
        finally:
            lock.release()
