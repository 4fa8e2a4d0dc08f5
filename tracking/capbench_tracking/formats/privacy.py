"""Keeping the layout of the user's disk out of a page that is sent to others."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import escape

from capbench_tracking.boards.board import Board

_FRAME = re.compile(r"(?<=File &#34;)/(?:(?!&#34;).)*/")  # a traceback's, as HTML has it


def _paths(boards: Sequence[Board]) -> Iterator[str]:
    for board in boards:
        for request in (board.request, *(row.request for row in board.rows)):
            yield from (request.provenance.get("scenario", ""), *request.files)
            yield from (setting.environment.get("name", "") for setting in request.settings)
            yield from (
                path for policy in request.policies for path in (policy.name, *policy.files)
            )


def without_folders(page: str, boards: Sequence[Board]) -> str:
    """Paths in the current folder become relative. Any other keeps only its last part."""
    folders = {Path(path).parent for path in set(_paths(boards)) if path.startswith("/")}
    longest_first = sorted([*folders, Path.home()], key=lambda folder: -len(str(folder)))
    for folder, short in [(Path.cwd(), ""), *((folder, "…/") for folder in longest_first)]:
        if folder != folder.parent:
            # Not in the middle of a word, an address or a picture's data.
            shown = re.escape(escape(f"{folder}/"))
            page = re.sub(rf"{shown}(?<![\w+/.…]{shown})", short, page)
    return _FRAME.sub("…/", page)
