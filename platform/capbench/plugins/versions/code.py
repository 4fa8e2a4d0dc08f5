"""A plugin as the sources that it reaches, and their hash."""

import hashlib
import importlib
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from capbench.errors import InputError, user_traceback
from capbench.plugins.versions import sources
from capbench.plugins.versions.behaviour import local_modules
from capbench.plugins.versions.recorded import OURS, VERSIONS
from capbench.plugins.versions.snapshot import Snapshot, numba_caches_off, path_here
from capbench.plugins.versions.sources import Source


@dataclass(frozen=True)
class Code:
    """A policy class."""

    name: str  # its default label
    reference: str  # how a command line names it; empty if it lives in a script or a notebook
    module: str
    qualname: str
    digest: str  # the hash of its source
    snapshot: Snapshot
    pickled: bytes | None = None  # the class by value, where no import can give it
    has_source: bool = True  # whether `digest` can be trusted to change with the class
    # Where it is pickled, a module that defines it, and the local ones it uses.
    transcript: tuple[Source, ...] = ()
    libraries: tuple[str, ...] = ()  # the installed top-level modules that it imports

    @property
    def stored(self) -> tuple[Source, ...]:
        """The modules that the store keeps of it."""
        found = self.transcript or self.snapshot.sources
        return tuple(source for source in found if source.path.endswith(".py"))

    @property
    def among_stored(self) -> str:
        """Its file and its name there, as in ``mine.py:Mine``. Empty if it is in none of them."""
        if self.transcript:
            return f"{self.transcript[0].relative_path}:{self.qualname.rpartition('.')[2]}"
        roots = (
            source for source in self.stored if source.name == self.module and not self.pickled
        )
        return next((f"{root.relative_path}:{self.qualname}" for root in roots), "")

    @property
    def is_users(self) -> bool:
        """Whether it is not built in. Tests hold a built-in to the numbers of its version."""
        return VERSIONS.get(f"{self.module}:{self.qualname}") != self.digest

    @property
    def folder(self) -> Path | None:
        """The folder of its file or of its package in this process, if an import gives it."""
        top = self.module.partition(".")[0]
        for source in self.snapshot.sources:
            if source.name == top:
                path = path_here(source)
                return path if path.is_dir() else path.parent
        return None

    @contextmanager
    def loaded(self, *, stay: bool = False) -> Iterator[Any]:
        """The class, with its local modules importable for as long as the block runs."""
        with self.snapshot.active(stay=stay):
            if self.pickled is not None:
                with numba_caches_off():
                    found = pickle.loads(self.pickled)
                yield found
            else:
                module = importlib.import_module(self.module)
                yield reduce(getattr, self.qualname.split("."), module)


# For each snapshot, the local modules that its import loaded although its text did not show them.
_UNFORESEEN: dict[Snapshot, dict[str, Path]] = {}


def with_imports_as_they_run(root: Source, folders: Sequence[Path], shown: str) -> list[Source]:
    """Importing finds what reading misses: modules behind `sys.path.insert` or a computed name."""
    found = {source.name: source for source in sources.with_local_imports(root, folders)}
    snapshot = snapshot_of(list(found.values()))
    if snapshot.sources and snapshot not in _UNFORESEEN:
        before = set(sys.modules)
        try:
            imported(snapshot, root.name, shown)
        finally:
            modules = {name: sys.modules.pop(name) for name in local_modules(besides=before)}
        _UNFORESEEN[snapshot] = {name: Path(str(m.__file__)) for name, m in modules.items()}
    unforeseen = [
        sources.read_source(name, path)
        for name, path in _UNFORESEEN.get(snapshot, {}).items()
        if path.is_file()
    ]
    if unforeseen or snapshot.added_folders:
        for start in [*unforeseen, root]:
            for source in sources.with_local_imports(start, [*folders, *snapshot.added_folders]):
                found.setdefault(source.name, source)
    return list(found.values())


def imported(snapshot: Snapshot, module: str, shown: str) -> ModuleType:
    try:
        with snapshot.active(), redirect_stdout(sys.stderr):
            return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{shown} could not be imported:\n{user_traceback(error)}") from error


def snapshot_of(found: Sequence[Source]) -> Snapshot:
    return Snapshot(tuple(s for s in found if s.name.partition(".")[0] not in OURS))


def hashed(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
