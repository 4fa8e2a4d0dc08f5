"""Sheets as Markdown, in which users' text stays text."""

import re
from collections.abc import Sequence

from capbench_tracking.formats.sheets import Sheet, printable


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;")


def as_markdown(sheets: Sequence[Sheet]) -> str:
    """Tables in GitHub's Markdown."""
    blocks = []
    for sheet in sheets:
        rule = ["---" if name in sheet.text_columns else "--:" for name in sheet.header]
        header = list(map(_markdown, sheet.header))
        body = [
            [
                f"**{_markdown(cell)}**" if (place, name) in sheet.best else _markdown(cell)
                for name, cell in zip(sheet.header, cells, strict=True)
            ]
            for place, cells in enumerate(sheet.cells(sheet.header))
        ]
        blocks.append(f"### {_markdown(sheet.title)}")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body]))
        # A note begins with a label, which must not start a list or a quotation.
        blocks += [f"Note: {_markdown(note)}" for note in sheet.notes]
    return "\n\n".join(blocks) + "\n"
