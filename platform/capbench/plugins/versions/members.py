"""The files of a folder that count: they are hashed, sent to workers and copied into reports."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

REPORT_LIST = ".capbench-report.json"  # in a report's folder: the hash of each file that it wrote
_NEVER = ("__pycache__", "capbench-results", "mlruns", "mlartifacts")
_BESIDE_A_STORE = ("artifacts", "plots", "server.log")


def _is_store(file: Path) -> bool:
    if file.suffix not in (".db", ".sqlite", ".sqlite3"):
        return False
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as database,
    ):
        return bool(database.execute("PRAGMA table_info(experiment_tags)").fetchall())
    return False


def _left_out(folder: Path, names: list[str]) -> set[str]:
    found = {name for name in names if name.startswith(".") or name in _NEVER}
    found |= {name for name in names if (folder / name / "pyvenv.cfg").exists()}
    if stores := tuple(name for name in names if _is_store(folder / name)):
        found |= {name for name in names if name.startswith(stores) or name in _BESIDE_A_STORE}
    with suppress(OSError, ValueError):
        found |= {
            path.partition("/")[0] for path in json.loads((folder / REPORT_LIST).read_bytes())
        }
    return found


def members(path: Path) -> Iterator[tuple[str, Path]]:
    """A file, or a folder's files, each with its way from the folder above.

    Hidden files, stores, reports, caches and virtual environments are left out.
    """
    files = [path] if path.is_file() else []
    seen = set()
    for folder, below, names in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        left_out = _left_out(Path(folder), [*below, *names])
        below[:] = [
            n for n in below if n not in left_out and os.path.realpath(Path(folder, n)) not in seen
        ]
        files += filter(
            Path.is_file, (Path(folder, name) for name in names if name not in left_out)
        )
    for file in sorted(files):
        yield file.relative_to(path.parent).as_posix(), file
