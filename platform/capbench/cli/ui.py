"""`ui`."""

import os
import sys
from typing import Annotated

import typer

from capbench.cli import flags
from capbench.errors import CapbenchError

_PAGE_PORT = 5050


def ui(
    scenario: flags.Stored = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="MLflow's. Default: 5000, or any free one.")
    ] = None,
    page_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The front page's. Default: 5050, or any free one."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the front page in a browser.")] = True,
    tracking_uri: flags.TrackingUri = None,
    project: flags.Project = None,
) -> None:
    """Browse the leaderboards, on one front page and in MLflow."""
    import signal
    import webbrowser
    from contextlib import ExitStack
    from functools import partial

    from capbench.api.results import stored_boards
    from capbench.runs.progress import Reporter
    from capbench_tracking.boards.board import Selection
    from capbench_tracking.formats.cells import printable
    from capbench_tracking.pages import board_pages, front, mlflow_server
    from capbench_tracking.store.location import Location, current_owner

    location = Location.of(tracking_uri, project)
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
