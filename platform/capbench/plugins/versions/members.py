"""The files of a folder that count. They are hashed, sent to workers and copied into reports."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

REPORT_LIST = ".capbench-report.json"  # In a report's folder, it lists what the report wrote.
_NEVER = ("__pycache__", "capbench-results", "mlruns", "mlartifacts")
_BESIDE_A_STORE = ("artifacts", "plots", "server.log")


def members(path: Path) -> Iterator[tuple[str, Path]]:
    """Give a file, or the files in and below a folder, each after its path from `path.parent`.

    Hidden files, stores, reports, caches and virtual environments are left out.
    """
    files = [path] if path.is_file() else _files_below(path)
    for file in sorted(files):
        yield file.relative_to(path.parent).as_posix(), file


def _files_below(top: Path) -> list[Path]:
    files = []
    visited = set()  # Links are followed, and may lead in a circle.
    for folder, subfolders, file_names in os.walk(top, followlinks=True):
        visited.add(os.path.realpath(folder))
        left_out = _left_out(Path(folder), [*subfolders, *file_names])
        subfolders[:] = [
            name
            for name in subfolders
            if name not in left_out and os.path.realpath(Path(folder, name)) not in visited
        ]
        files += [Path(folder, name) for name in file_names if name not in left_out]
    return [file for file in files if file.is_file()]


def _left_out(folder: Path, names: list[str]) -> set[str]:
    """Return those of the names in a folder that do not count."""
    left_out = {name for name in names if name.startswith(".") or name in _NEVER}
    left_out |= {name for name in names if (folder / name / "pyvenv.cfg").exists()}
    stores = tuple(name for name in names if _is_store(folder / name))
    if stores:  # A store's journal and backups begin with its name.
        left_out |= {name for name in names if name.startswith(stores) or name in _BESIDE_A_STORE}
    return left_out | _written_by_a_report(folder)


def _is_store(file: Path) -> bool:
    """Whether a file is an SQLite database with MLflow's tables."""
    if file.suffix not in (".db", ".sqlite", ".sqlite3"):
        return False
    read_only = f"{file.absolute().as_uri()}?immutable=1"
    try:
        with closing(sqlite3.connect(read_only, uri=True)) as database:
            return bool(database.execute("PRAGMA table_info(experiment_tags)").fetchall())
    except sqlite3.Error:
        return False


def _written_by_a_report(folder: Path) -> set[str]:
    try:
        paths = json.loads((folder / REPORT_LIST).read_bytes())
    except (OSError, ValueError):
        return set()
    return {path.partition("/")[0] for path in paths}
