"""The front page of a store, served on loopback and read afresh on every load."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from capbench_tracking.boards.board import Board
from capbench_tracking.errors import CapbenchError
from capbench_tracking.pages.descriptions import description_route
from capbench_tracking.pages.fingerprint import fingerprint
from capbench_tracking.pages.mlflow_server import HOST
from capbench_tracking.pages.report import Picture, front_page
from capbench_tracking.plots.figures import figures_of
from capbench_tracking.plots.rendering import rendered
from capbench_tracking.store.store import Store

if TYPE_CHECKING:  # `plots` must be the first to import Matplotlib
    from matplotlib.figure import Figure

Reader = Callable[[Callable[[str], None]], tuple[Store, Sequence[Board]]]
"""Opens the store and reads its boards, and tells a callback of any damage."""

_FIGURE = re.compile(r"/figures/(\w+)/(.+)\.(png|pdf)")
_TYPES = {"png": "image/png", "pdf": "application/pdf", "html": "text/html; charset=utf-8"}


class FrontPage:
    """Figures are kept while their board stays the same, and drawn only when they are seen."""

    def __init__(self, read: Reader, mlflow: str) -> None:
        self._read, self._mlflow = read, mlflow
        self._figures: dict[str, dict[str, Figure]] = {}
        self._boards: Sequence[Board] = ()  # held, so that their requests stay parsed
        self._lock = threading.Lock()  # neither Matplotlib nor our calls to MLflow suit threads

    def _page(self) -> str:
        warnings: list[str] = []
        try:
            store, boards = self._read(warnings.append)
            shown, figures = {}, {}
            for board in sorted(boards, key=lambda b: -b.experiment.run_of(b.request).started):
                key = fingerprint(board)
                figures[key] = self._figures.get(key) or figures_of(board)
                pictures = {
                    name: Picture.of(figure, f"{path}.png", f"{path}.pdf")
                    for name, figure in figures[key].items()
                    for path in [f"figures/{key}/{quote(name)}"]
                }
                page = store.board_pages(board.request.scenario).get(board.request.owner)
                shown[board] = pictures, description_route(page.id) if page else ""
            self._figures, self._boards = figures, boards
        except CapbenchError as error:
            return front_page({}, self._mlflow, [f"Nothing to show: {error}"])
        return front_page(shown, self._mlflow, list(dict.fromkeys(warnings)))

    def close(self) -> None:
        """Wait for what is being drawn, and begin no more. Python would abort if it left now."""
        self._lock.acquire()

    def get(self, path: str) -> tuple[str, bytes] | None:
        """The type and the content at a path."""
        with self._lock:
            if path == "/":
                return _TYPES["html"], self._page().encode(errors="replace")
            match = _FIGURE.fullmatch(path)
            if match and (figure := self._figures.get(match[1], {}).get(match[2])):
                return _TYPES[match[3]], rendered(figure, match[3])
        return None


@contextmanager
def serving(page: FrontPage, port: int) -> Iterator[str]:
    """Serve in the background. Gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Under any other name, it is a page elsewhere that has had its name pointed here.
            if self.headers.get("Host", "").partition(":")[0] not in (HOST, "localhost"):
                return self.send_error(HTTPStatus.FORBIDDEN, f"Open it as {HOST} or localhost")
            if (found := page.get(unquote(urlsplit(self.path).path))) is None:
                return self.send_error(HTTPStatus.NOT_FOUND, "Reload the front page")
            with suppress(ConnectionError):
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", found[0])
                # A figure's address changes with its content.
                is_page = found[0] == _TYPES["html"]
                self.send_header("Cache-Control", "no-store" if is_page else "max-age=3600")
                self.end_headers()
                self.wfile.write(found[1])

        def log_message(self, *arguments: Any) -> None:
            pass

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()
            page.close()
