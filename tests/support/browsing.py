"""`capbench ui`, and MLflow's pages in a browser."""

import re
import signal
from contextlib import contextmanager
from importlib.metadata import version

from commands import Program, until

LAPTOP = {"width": 1280, "height": 800}
# It opens an experiment at its list of runs, and has the description only on the Models tab.
OLDEST_MLFLOW = version("mlflow").startswith("3.1.")


@contextmanager
def browsing(*arguments):
    """Gives the program and the links that it prints."""
    ui = Program("ui", "--no-browser", *arguments)
    try:
        until(lambda: "Ctrl-C stops" in ui.said or ui.process.poll() is not None)
        yield ui, re.findall(r"(?m)^  (http://\S+)", ui.said)
    finally:
        ui.process.send_signal(signal.SIGINT)
        ui.wait(130)


def open_tab(page, name):
    link = page.get_by_role("navigation").get_by_role("link", name=name)
    page.get_by_role("tab", name=name).or_(link).click()


def board_table(page):
    """The table in the description on an MLflow page."""
    if OLDEST_MLFLOW and "/runs/" not in page.url:
        open_tab(page, "Models")
    table = page.locator("table:has(th:text-matches('^place'))").first
    table.wait_for(state="attached", timeout=300_000)
    return table


def described(page):
    """Its rows."""
    cells = "t => [...t.rows].map(r => [...r.cells].map(c => c.textContent.trim()))"
    header, *rows = board_table(page).evaluate(cells)
    return [dict(zip(header, row, strict=True)) for row in rows]


def listed(page, count):
    """The names in MLflow's list of runs, from the top down."""
    if OLDEST_MLFLOW:
        open_tab(page, "Runs")
    names = page.locator('.ag-row a[href*="/runs/"]')
    places = "links => links.map(a => [a.getBoundingClientRect().top, a.textContent])"
    until(lambda: names.count() == count)
    return [name for _, name in sorted(names.evaluate_all(places))]
