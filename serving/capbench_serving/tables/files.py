"""Finding the files that may hold tables, and reading their bytes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from capbench import InputError
from capbench_serving.tables.text import natural_order

MOST_BYTES = 2**30
_TEXT_SUFFIXES = (".csv", ".tsv", ".jtl", ".txt", ".log", ".md", ".json", ".jsonl", ".ndjson")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_HIDDEN_PREFIXES = (".", "~$")  # Excel begins its lock files with the second.


class TableFile(NamedTuple):
    """A file to read. One that was only found in a folder need not hold a table."""

    path: Path
    was_named: bool


def table_files(paths: Sequence[Path]) -> list[TableFile]:
    """List each file once. A folder stands for the files in it that may hold a table."""
    by_real_path: dict[Path, TableFile] = {}
    for path in paths:
        if path.is_dir():
            for file in _candidates_in(path):
                by_real_path.setdefault(file.resolve(), TableFile(file, was_named=False))
        else:
            by_real_path[path.resolve()] = TableFile(path, was_named=True)
    return list(by_real_path.values())


def _candidates_in(folder: Path) -> list[Path]:
    candidates = []
    for file in folder.rglob("*"):
        has_suffix = file.suffix.lower() in _TEXT_SUFFIXES + _WORKBOOK_SUFFIXES
        parts = file.relative_to(folder).parts
        is_hidden = any(part.startswith(_HIDDEN_PREFIXES) for part in parts)
        if has_suffix and file.is_file() and not is_hidden:
            candidates.append(file)
    return sorted(candidates, key=lambda file: natural_order(str(file)))


def content_of(path: Path) -> bytes:
    """Read a file, unless it is larger than `MOST_BYTES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path}: is larger than {MOST_BYTES:,} bytes, the limit")
    return content
