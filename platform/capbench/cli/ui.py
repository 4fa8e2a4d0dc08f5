"""`ui`."""

import os
import signal
import sys
import webbrowser
from contextlib import ExitStack
from functools import partial

from typer import Option

from capbench.cli.commands import command
from capbench.cli.flags import Stored, StoreFlags
from capbench.errors import CapbenchError

_PAGE_PORT = 5050


@command
def ui(
    flags: StoreFlags,
    scenario: Stored = None,
    port: int | None = Option(None, min=1, max=65535, help="MLflow's. Default: 5000, or any."),
    page_port: int | None = Option(
        None, min=1, max=65535, help="The front page's. Default: 5050, or any."
    ),
    browser: bool = Option(True, help="Open the front page in a browser."),
) -> None:
    """Browse the leaderboards, on one front page and in MLflow."""
    from capbench.api.results import stored_boards
    from capbench.runs.progress import Reporter
    from capbench_tracking.boards.board import Selection
    from capbench_tracking.formats.sheets import printable
    from capbench_tracking.pages import board_pages, front, mlflow_server
    from capbench_tracking.store.location import Location, current_owner

    location = Location.of(**vars(flags))
    read = partial(stored_boards, scenario, location, Selection(owner=current_owner()))
    routes = board_pages.refresh(*read(), Reporter().warn)
    # Scripts count on this command to end at once if the store has its own server.
    stays = not location.is_server or sys.stdout.isatty() or page_port is not None
    with ExitStack() as stack:
        base, server, links = repr(location).replace("***@", ""), None, {}
        if not location.is_server:
            base, server = stack.enter_context(mlflow_server.serving(location, port))
        if stays:
            claim = mlflow_server.claimed_port(page_port, _PAGE_PORT, "--page-port")
            page = front.serving(front.FrontPage(read, base), stack.enter_context(claim))
            links["Front page"] = stack.enter_context(page)
        links |= {f"{name}, in MLflow": f"{base}/{route}" for name, route in routes.items()}
        print("\n".join(f"{printable(title)}\n  {url}" for title, url in links.items()), flush=True)
        if not stays:
            print("For the front page too, give --page-port, or use a terminal.", file=sys.stderr)
            return
        # Without a screen, Python would start a text browser in this terminal.
        has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if browser and has_screen and sys.stdout.isatty():
            webbrowser.open(links["Front page"])
        print("Ctrl-C stops it.", file=sys.stderr)
        while server is None:
            signal.pause()
        raise CapbenchError(f"MLflow's server ended with status {server.wait()}")
