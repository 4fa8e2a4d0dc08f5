"""The front page of a store, served on loopback and read afresh on every load."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from capbench_tracking.boards.board import Board
from capbench_tracking.errors import CapbenchError
from capbench_tracking.pages.descriptions import description_route
from capbench_tracking.pages.fingerprint import fingerprint
from capbench_tracking.pages.mlflow_server import HOST
from capbench_tracking.pages.report import front_page
from capbench_tracking.pages.sections import Picture, Pictures, Section, Size, section_of
from capbench_tracking.plots.figures import figures_of
from capbench_tracking.plots.rendering import rendered
from capbench_tracking.store.store import Store

if TYPE_CHECKING:  # `plots` must be the first to import Matplotlib
    from matplotlib.figure import Figure

Reader = Callable[[Callable[[str], None]], tuple[Store, Sequence[Board]]]
"""A function that opens the store and reads its boards, and tells a callback of any damage."""

_FIGURE_PATH = re.compile(r"/figures/(?P<fingerprint>\w+)/(?P<name>.+)\.(?P<format>png|pdf)")
_FIGURE_TYPES = {"png": "image/png", "pdf": "application/pdf"}
_HTML = "text/html; charset=utf-8"


class Response(NamedTuple):
    """The content at an address, and its media type."""

    media_type: str
    content: bytes


class FrontPage:
    """The front page and its figures.

    Figures are kept while their board stays the same, and rendered only when they are seen.
    """

    def __init__(self, read: Reader, mlflow: str) -> None:
        self._read = read
        self._mlflow = mlflow
        self._figures: dict[str, dict[str, Figure]] = {}  # by the board's fingerprint and by name
        self._boards: Sequence[Board] = ()  # held, so that their requests stay parsed
        self._lock = threading.Lock()  # Neither Matplotlib nor our calls to MLflow suit threads.

    def get(self, path: str) -> Response | None:
        """Return the page or the figure at a path, if there is one."""
        with self._lock:
            if path == "/":
                return Response(_HTML, self._page().encode(errors="replace"))
            match = _FIGURE_PATH.fullmatch(path)
            if match is None:
                return None
            figure = self._figures.get(match["fingerprint"], {}).get(match["name"])
            if figure is None:
                return None
            return Response(_FIGURE_TYPES[match["format"]], rendered(figure, match["format"]))

    def close(self) -> None:
        """Wait for what is being drawn, and begin no more. Python would abort if it left now."""
        self._lock.acquire()

    def _page(self) -> str:
        warnings: list[str] = []
        try:
            store, boards = self._read(warnings.append)
            sections = self._sections(store, boards)
        except CapbenchError as error:
            return front_page({}, self._mlflow, [f"Nothing to show: {error}"])
        return front_page(sections, self._mlflow, list(dict.fromkeys(warnings)))

    def _sections(self, store: Store, boards: Sequence[Board]) -> dict[Board, Section]:
        """Return the boards' sections, newest first, and keep only these boards' figures."""
        sections = {}
        figures = {}
        for board in sorted(boards, key=_start_of_request, reverse=True):
            key = fingerprint(board)
            figures[key] = self._figures.get(key) or figures_of(board)
            in_mlflow = store.board_pages(board.request.scenario).get(board.request.owner)
            route = description_route(in_mlflow.id) if in_mlflow else ""
            sections[board] = section_of(board, _linked_pictures(key, figures[key]), route)
        self._figures = figures
        self._boards = boards
        return sections


def _start_of_request(board: Board) -> int:
    return board.experiment.run_of(board.request).started


def _linked_pictures(key: str, figures: Mapping[str, "Figure"]) -> Pictures:
    pictures = {}
    for name, figure in figures.items():
        path = f"figures/{key}/{quote(name)}"
        pictures[name] = Picture(f"{path}.png", Size.of(figure), pdf=f"{path}.pdf")
    return pictures


@contextmanager
def serving(page: FrontPage, port: int) -> Iterator[str]:
    """Serve the front page in the background, and give its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Under any other name, it is a page elsewhere that has had its name pointed here.
            host, _, _ = self.headers.get("Host", "").partition(":")
            if host not in (HOST, "localhost"):
                self.send_error(HTTPStatus.FORBIDDEN, f"Open it as {HOST} or localhost")
                return
            response = page.get(unquote(urlsplit(self.path).path))
            if response is None:
                self.send_error(HTTPStatus.NOT_FOUND, "Reload the front page")
                return
            # A figure's address changes with its content.
            caching = "no-store" if response.media_type == _HTML else "max-age=3600"
            with suppress(ConnectionError):
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", response.media_type)
                self.send_header("Cache-Control", caching)
                self.end_headers()
                self.wfile.write(response.content)

        def log_message(self, *arguments: object) -> None:
            """Print nothing, where the base class prints a line for each request."""

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()
            page.close()
