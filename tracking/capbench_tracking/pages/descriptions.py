"""MLflow's pages: addresses within them, and sheets in the Markdown of their descriptions."""

import re
import textwrap
from collections.abc import Callable, Sequence

from capbench_tracking.formats.markdown import one_line
from capbench_tracking.formats.sheets import Sheet


def run_route(experiment: str, run: str) -> str:
    return f"#/experiments/{experiment}/runs/{run}"


def runs_route(experiment: str) -> str:
    """The list of an experiment's runs."""
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning"


def description_route(experiment: str) -> str:
    """The one page that shows an experiment's description unfolded, from MLflow 3.18 on.

    It names no tab, because older servers lack that one. Each then opens its own first tab.
    """
    return f"#/experiments/{experiment}?workflowType=genai"


DESCRIPTION = "mlflow.note.content"
LONGEST = 5000  # characters, which every MLflow takes in a tag
# What a laptop has room for between MLflow's side panels. In a wider table it would fold numbers.
_COLUMNS = ("place", "range", "policy", "regret", "±", "conv. time")
_WRAP = 18
_GAP = "&emsp;"  # MLflow's cells have no padding


def text(plain: str) -> str:
    """By character references, since its Markdown also makes links, mentions and emoji."""
    markup = r"[\\`*_\[\]|$~#<>&:@!¨]|(?<=www)\.|^[-+=]|(?<=\d)\.(?= )"
    return re.sub(markup, lambda found: f"&#{ord(found[0])};", one_line(plain), flags=re.I)


def link(words: str, route: str) -> str:
    return f"[{text(words)}]({route})"


def lines(first: str, *rest: str) -> str:
    """Lines as a table of one column, since MLflow folds a description at its first plain line."""
    return "\n".join(f"|{line}|" for line in [" ", ":--", first, *rest])


def _cell(plain: str, column: str, run: tuple[str, str] | None, is_header: bool) -> str:
    if is_header:
        return plain.replace(" ", " <br>")
    if column != "policy":
        return text(plain)
    pieces = textwrap.wrap(one_line(plain), _WRAP, drop_whitespace=False)
    wrapped = "<br>".join(map(text, pieces))
    return f"[{wrapped}]({run_route(*run)})" if run else wrapped


def table(sheet: Sheet, more: Sequence[str] = ()) -> str:
    """A sheet under its title, with its notes and `more` lines of Markdown."""
    columns = list(sheet.header)
    if "mean" in columns:  # it is ranked by another measure
        columns = ["place", "range", "policy", "mean", "±"]
    elif "regret" in columns:
        columns = [name for name in _COLUMNS if name in columns or name == "±"]
    plain = [columns, *sheet.cells(columns)]
    widest = [max(map(len, column)) for column in zip(*plain[1:], strict=True)]
    header, *body = (
        [
            _cell(cell, name, sheet.runs.get(place), place < 0)
            + (_GAP if place < 0 or len(cell) >= min(most, _WRAP) - 1 else "")
            for cell, name, most in zip(cells, columns, widest, strict=True)
        ]
        for place, cells in enumerate(plain, -1)
    )
    rule = [":--"] * len(columns)
    cells = "\n".join(f"|{'|'.join(row)}|" for row in [header, rule, *body])
    below = [*map(text, sheet.notes), *more]
    return "\n\n".join([lines(f"**{text(sheet.title)}**"), cells, lines(_GAP, *below)])


def fitted(write: Callable[[int], str], sizes: Sequence[int], room: int = LONGEST) -> str:
    """What `write` makes of the first of some falling sizes that fits, or nothing."""
    return next((found for size in sizes if len(found := write(size)) <= room), "")
