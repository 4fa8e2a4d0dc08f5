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

from capbench import InputError, toolkit
from capbench_serving.tables.text import natural, printable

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
_Object = tuple[int, dict[str, Any]]  # the same for an object of JSON
_Lists = dict[str, list[list[Any]]]  # by field, each object's list
_DEEPEST = 2  # of the lists within lists that may hold the table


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


def _content_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: is larger than {MOST_BYTES:,} bytes, the limit")
    return content


def readings_of(path: Path) -> Iterator[Reading]:
    data, source = _content_of(path), printable(str(path))
    if data.startswith(_WORKBOOKS):
        yield from _sheets(data, source)
        return
    if data.startswith(_BINARY) or "\0" in (
        text := toolkit.decode_text(data, path).rstrip("\x1a\0")
    ):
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


def _objects(text: str, source: str) -> Iterator[_Object]:
    """The outermost objects in a file, with their lines. A tool may have logged among them."""
    start = end = 0
    line = 1
    while found := _OBJECT.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            fields, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            at = getattr(error, "lineno", line)
            cause = getattr(error, "msg", "a value is too large")
            raise InputError(f"{source}:{at}: is broken JSON: {cause}") from None
        yield line, fields


def _records(objects: list[_Object]) -> Iterator[Reading]:
    """A row for each object; else for each place in its lists, or each object in one of them."""
    waiting = [(0, "", objects)]
    for depth, sheet, own in waiting:  # the outermost first, since the inner ones may be huge
        lines = [line for line, _ in own]
        flat = pd.json_normalize([fields for _, fields in own]).astype(object)
        lists = _pop_lists(flat)
        yield Reading(depth, _by_object(lines, flat, lists), sheet=sheet)
        if len(own) == 1 and len({len(items) for (items,) in lists.values()}) == 1:
            yield Reading(depth, _by_place(lines[0], flat, lists), sheet=sheet)
        if depth < _DEEPEST:
            for name, items in lists.items():
                if inner := _inner_objects(lines, flat, name, items):
                    waiting.append((depth + 1, name, inner))


def _pop_lists(flat: pd.DataFrame) -> _Lists:
    """Take out the columns that hold lists."""
    names = [name for name in flat if any(isinstance(value, list) for value in flat[name])]
    return {name: [v if isinstance(v, list) else [] for v in flat.pop(name)] for name in names}


def _by_object(lines: list[int], flat: pd.DataFrame, lists: _Lists) -> list[Row]:
    """A list gives two columns: `name[]` is its text, and `name[filled]` counts its items."""
    texts = {f"{name}[]": [str(items[:9]) for items in own] for name, own in lists.items()}
    counts = {
        f"{name}[filled]": [sum(map(bool, items)) for items in own] for name, own in lists.items()
    }
    cells = pd.concat([flat, pd.DataFrame({**texts, **counts})], axis=1).map(_cell)
    return [(1, list(cells)), *zip(lines, cells.to_numpy().tolist(), strict=False)]


def _by_place(line: int, flat: pd.DataFrame, lists: _Lists) -> list[Row]:
    """For one object whose lists are the columns of a table."""
    rows = zip(*(items for (items,) in lists.values()), strict=True)
    return [(1, [*flat, *lists]), *((line, [*map(_cell, (*flat.iloc[0], *row))]) for row in rows)]


def _inner_objects(
    lines: list[int], flat: pd.DataFrame, name: str, lists: list[list[Any]]
) -> list[_Object]:
    """Those in one column of lists, each with the fields of the object around it."""
    outer = flat.to_dict("records") or [{}] * len(lines)
    return [
        (line, fields | {name: item})
        for line, fields, items in zip(lines, outer, lists, strict=True)
        for item in items
        if isinstance(item, dict)
    ]
