"""The rows of cells in a file: delimited text, Markdown, JSON or a workbook."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from markdown_it import MarkdownIt

from capbench.errors import InputError
from capbench.parsing.text import bytes_of, decoded
from capbench.tables.text import natural, printable

MOST_BYTES = 2**30
SUFFIXES = (
    *(".csv", ".tsv", ".jtl", ".txt", ".log", ".md", ".json", ".jsonl", ".ndjson"),
    *(".xlsx", ".xlsm", ".xls", ".ods"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BINARY = (b"\x1f\x8b", b"PAR1")
_JSON = re.compile(r'^[ \t]*(\[\s*)?\{\s*"', re.MULTILINE)
_OBJECT = re.compile(r'\{\s*"')
_STRESSED = re.compile(r"(?<=\|)\s*(\*\*|\*|__|`)([^|]+?)\1\s*(?=\|)")
_RULE = re.compile(r"^[ :-]*\|[ :|-]*-[ :|-]*$", re.MULTILINE)


Row = tuple[int, list[str]]
"""The line where a row starts, and its cells."""


class Reading(NamedTuple):
    """Some rows of a file. Of the readings that have a table, only those of the first `rank` count.

    `delimiter` is empty unless it split the cells, and `sheet` names a part of the file.
    """

    rank: object
    rows: Iterable[Row]
    delimiter: str = ""
    sheet: str = ""


def files_in(paths: Sequence[Path]) -> dict[Path, bool]:
    """Each file once, and whether it was named itself rather than found in a folder."""
    found: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.is_dir():
            found[path.resolve()] = path, True
            continue
        for file in sorted(path.rglob("*"), key=lambda file: natural(str(file))):
            is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            if file.suffix.lower() in SUFFIXES and file.is_file() and not is_hidden:
                found.setdefault(file.resolve(), (file, False))
    return dict(found.values())


def readings_of(path: Path) -> Iterator[Reading]:
    data, source = bytes_of(path, MOST_BYTES), printable(str(path))
    if data.startswith(_WORKBOOKS):
        yield from _sheets(data, source)
        return
    if data.startswith(_BINARY) or "\0" in (text := decoded(data, path).rstrip("\x1a\0")):
        raise InputError(f"{source}: is not text. Save or export the table as CSV")
    if path.suffix.lower() == ".md" or _RULE.search(text):
        yield from _blocks(text, source)
    yield from _of_text(text, source, path.suffix.lower())


def _of_text(text: str, source: str, suffix: str = "") -> Iterator[Reading]:
    is_json = _JSON.match(text.lstrip()) or (_JSON.search(text) and suffix not in (".csv", ".tsv"))
    if is_json:
        yield from _records(list(_objects(text, source)))
    if not (is_json and "json" in suffix):
        yield from (Reading(mark, _split(text, mark, source), mark) for mark in ",;\t|")


def _split(text: str, delimiter: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            is_rule = delimiter == "|" and _RULE.match("|".join(cells))
            if not (is_rule or cells == ["```"]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{source}:{line}: a cell is too long. Is a quote left open?") from None


def _cell(value: Any) -> str:
    """A typed value as text. A number is written so that its point cannot be one of thousands."""
    if value is None or isinstance(value, list | dict) or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(value)).removesuffix(".0")


def _sheets(data: bytes, source: str) -> Iterator[Reading]:
    try:
        sheets = pd.read_excel(
            io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except Exception as error:
        raise InputError(
            f"{source}: is no workbook that can be read ({error}). Save or export the table as CSV"
        ) from None
    for name, sheet in sheets.items():
        rows = [(line, [*map(_cell, row)]) for line, row in enumerate(sheet.to_numpy(), 1)]
        yield Reading("sheet", rows, sheet=name)


def _blocks(text: str, source: str) -> Iterator[Reading]:
    """Tables and blocks of code, by their headings. A table goes on past a gap in it."""
    tokens, lines, heading = MarkdownIt().enable("table").parse(text), text.split("\n"), ""
    kinds = ("heading_open", "fence", "table_open")
    starts = [
        (i, token.map[0]) for i, token in enumerate(tokens) if token.type in kinds and token.map
    ]
    for (i, start), (_, end) in pairwise([*starts, (0, len(lines))]):
        if tokens[i].type == "heading_open":
            heading = tokens[i + 1].content
        elif tokens[i].type == "fence":
            for reading in _of_text("\n" * (start + 1) + tokens[i].content, source):
                yield reading._replace(rank="block", sheet=heading)
        else:
            shape = r"\s*\|" if lines[start].lstrip().startswith("|") else r".*\|"
            own = [line if re.match(shape, line) else "" for line in lines[start:end]]
            table = _STRESSED.sub(r"\2", "\n" * start + "\n".join(own))
            yield Reading("block", _split(table, "|", source), "|", heading)


def _objects(text: str, source: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The outermost objects in a file, with their lines. A tool may have logged among them."""
    start = end = 0
    line = 1
    while found := _OBJECT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            fields, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at, cause = (
                getattr(error, "lineno", line),
                getattr(error, "msg", "a value is too large"),
            )
            raise InputError(f"{source}:{at}: is broken JSON: {cause}") from None
        yield line, fields


def _records(objects: list[tuple[int, dict[str, Any]]]) -> Iterator[Reading]:
    """A row for each object; else for each in a list that they hold, or each place in the lists.

    A list also gives two columns: `name[]` is its text, and `name[filled]` counts its items.
    """
    waiting = [(0, "", objects)]
    for depth, sheet, own in waiting:  # the outermost first, since the inner ones may be huge
        flat = pd.json_normalize([fields for _, fields in own]).astype(object)
        lines = [line for line, _ in own]
        lists = {
            name: [value if isinstance(value, list) else [] for value in flat.pop(name)]
            for name in list(flat)
            if any(isinstance(value, list) for value in flat[name])
        }
        about: dict[str, Any] = {
            f"{name}[]": [str(v[:9]) for v in items] for name, items in lists.items()
        }
        about |= {f"{n}[filled]": [sum(map(bool, v)) for v in items] for n, items in lists.items()}
        whole = pd.concat([flat, pd.DataFrame(about)], axis=1).map(_cell)
        rows = zip(lines, whole.to_numpy().tolist(), strict=False)
        yield Reading(depth, [(1, list(whole)), *rows], sheet=sheet)
        if len(own) == 1 and len({len(items) for (items,) in lists.values()}) == 1:
            columns = zip(*(items for (items,) in lists.values()), strict=True)
            cells = [(lines[0], [*map(_cell, (*flat.iloc[0], *row))]) for row in columns]
            yield Reading(depth, [(1, [*flat, *lists]), *cells], sheet=sheet)
        outer = flat.to_dict("records") or [{}] * len(own)
        for name, items in lists.items() if depth < 2 else ():
            inner = [
                (line, fields | {name: item})
                for line, fields, each in zip(lines, outer, items, strict=True)
                for item in each
                if isinstance(item, dict)
            ]
            waiting += [(depth + 1, name, inner)] if inner else []
