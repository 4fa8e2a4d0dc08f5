"""The rows of cells in a file: delimited text, Markdown, JSON or a workbook."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from markdown_it import MarkdownIt

from capbench.errors import InputError
from capbench.loadtest.text import natural, printable, tidy
from capbench.parsing.text import bytes_of, decoded

MOST_BYTES = 2**26
SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".md", ".json", ".jsonl", ".ndjson")
SUFFIXES += (".xlsx", ".xlsm", ".xls", ".ods")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BINARY = (b"\x1f\x8b", b"PAR1")
_JSON = re.compile(r'^[ \t]*(?=(\[\s*)?\{\s*")', re.MULTILINE)
_ADJOINING = re.compile(r"[ ,]*(?=\{)")
_RULE = re.compile(r"^[ :-]*\|[ :|-]*-[ :|-]*$", re.MULTILINE)


class Row(NamedTuple):
    """The cells of a row, the line where it starts, and whether it ran on past the header."""

    line: int
    cells: list[str]
    overlong: bool = False


class Reading(NamedTuple):
    """One way to read a part of a file. `delimiter` is empty unless it split the cells."""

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


def parts_of(path: Path) -> list[Iterable[Reading]]:
    """The sheets of a workbook, the tables and code blocks of Markdown, or else the whole file."""
    data, source = bytes_of(path, MOST_BYTES), printable(str(path))
    if data.startswith(_WORKBOOKS):
        return _sheets(data, source)
    if data.startswith(_BINARY) or "\0" in (text := decoded(data, path).rstrip("\x1a\0")):
        raise InputError(f"{source}: is not text. Save or export the table as CSV")
    is_markdown = path.suffix.lower() == ".md" or _RULE.search(text)
    blocks = list(_blocks(text, source)) if is_markdown else []
    return blocks or [_readings(text, source, path.suffix.lower() in (".csv", ".tsv"))]


def _readings(text: str, source: str, is_delimited: bool = False) -> Iterator[Reading]:
    if _JSON.match(text.lstrip()) or (_JSON.search(text) and not is_delimited):
        yield from _records(list(_objects(text, source)))
    else:
        yield from (Reading(_split(text, mark, source), mark) for mark in ",;\t|")


def _split(text: str, delimiter: str, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if not _RULE.match(delimiter.join(cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{source}:{line}: a cell is too long. Is a quote left open?") from None


def _cell(value: Any) -> str:
    """A typed value as text. A number is written so that its point cannot be one of thousands."""
    if value is None or isinstance(value, list) or value != value:
        return ""
    if not isinstance(value, float):
        return str(value)
    return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(value)).removesuffix(".0")


def _sheets(data: bytes, source: str) -> list[Iterable[Reading]]:
    try:
        sheets = pd.read_excel(
            io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except Exception as error:
        raise InputError(
            f"{source}: is no workbook that can be read ({error}). Save or export the table as CSV"
        ) from None
    return [
        [Reading([Row(n, [*map(_cell, r)]) for n, r in enumerate(s.to_numpy(), 1)], sheet=name)]
        for name, s in sheets.items()
    ]


def _blocks(text: str, source: str) -> Iterator[Iterable[Reading]]:
    rows: list[Row] = []
    for token in MarkdownIt().enable("table").parse(text):
        line = token.map[0] + 1 if token.map else 0
        if token.type == "fence":
            yield _readings("\n" * line + token.content, source)
        elif token.type == "tr_open":
            rows.append(Row(line, []))
        elif token.type == "inline" and rows:
            rows[-1].cells.append("".join(child.content for child in token.children or ()))
        elif token.type == "table_close":
            yield [Reading(rows)]
            rows = []


def _objects(text: str, source: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects in a file, with their lines. A tool may have logged other lines among them."""
    end, line = 0, 1
    while start := _ADJOINING.match(text, end) or _JSON.search(text, end):
        line += text.count("\n", end, start.end())
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.end())
        except json.JSONDecodeError as error:
            raise InputError(f"{source}:{error.lineno}: is broken JSON: {error.msg}") from None
        items = value if isinstance(value, list) else [value]
        yield from ((line, item) for item in items if isinstance(item, dict))
        line += text.count("\n", start.end(), end)


def _records(objects: list[tuple[int, dict[str, Any]]], depth: int = 0) -> Iterator[Reading]:
    """A row for each object; or else one for each object in some list that they hold."""
    flat = pd.json_normalize([fields for _, fields in objects]).astype(object)
    records = list(zip((line for line, _ in objects), flat.to_dict("records"), strict=False))
    rows = [Row(line, [*map(_cell, fields.values())]) for line, fields in records]
    yield Reading([Row(1, [*map(tidy, map(str, flat.columns))]), *rows])
    for name in flat.columns if depth < 2 else ():
        inner = [
            (line, {k: v for k, v in fields.items() if not isinstance(v, list)} | {name: item})
            for line, fields in records
            for item in (fields[name] if isinstance(fields[name], list) else ())
            if isinstance(item, dict)
        ]
        if inner:
            yield from _records(inner, depth + 1)
