"""A plugin's code: the sources that it reaches, and their hash."""

import hashlib
import importlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from capbench.plugins.versions.recorded import VERSIONS
from capbench.plugins.versions.snapshot import Snapshot, numba_caches_off, path_here
from capbench.plugins.versions.sources import Source


@dataclass(frozen=True)
class Code:
    """The class or the function of a plugin, in a form that any process can load.

    Attributes:
        name: its default label.
        reference: how a command line names it. It is empty for one from a script or a notebook.
        module, qualname: where an import finds it.
        digest: the hash of its source, or for a built-in its recorded version.
        snapshot: its module and the local ones that it imports. A built-in's is empty.
        pickled: the class or the function itself, where no import can give it.
        has_source: whether `digest` can be trusted to change when the plugin does.
        transcript: where it is pickled, a module that defines it and the local ones that it uses.
        libraries: the installed top-level modules that it imports.
    """

    name: str
    reference: str
    module: str
    qualname: str
    digest: str
    snapshot: Snapshot
    pickled: bytes | None = None
    has_source: bool = True
    transcript: tuple[Source, ...] = ()
    libraries: tuple[str, ...] = ()

    @property
    def stored(self) -> tuple[Source, ...]:
        """The modules that the store keeps of it."""
        modules = self.transcript or self.snapshot.sources
        return tuple(module for module in modules if module.path.endswith(".py"))

    @property
    def among_stored(self) -> str:
        """Its name among those modules, as in ``mine.py:Mine``. It is empty if none has it."""
        if self.transcript:
            return f"{self.transcript[0].relative_path}:{self.qualname.rpartition('.')[2]}"
        for module in self.stored:
            if module.name == self.module and not self.pickled:
                return f"{module.relative_path}:{self.qualname}"
        return ""

    @property
    def is_users(self) -> bool:
        """Whether it is not built in. Tests hold a built-in to the numbers of its version."""
        return VERSIONS.get(f"{self.module}:{self.qualname}") != self.digest

    @property
    def folder(self) -> Path | None:
        """The folder of its file or of its package in this process, if an import gives it."""
        package = self.module.partition(".")[0]
        for source in self.snapshot.sources:
            if source.name == package:
                path = path_here(source)
                return path if path.is_dir() else path.parent
        return None

    @contextmanager
    def loaded(self, *, stay: bool = False) -> Iterator[Any]:
        """Give the class or the function. Its local modules are importable within the block.

        With `stay` they remain so afterwards: see `Snapshot.active`.
        """
        with self.snapshot.active(stay=stay):
            if self.pickled is None:
                module = importlib.import_module(self.module)
                plugin = reduce(getattr, self.qualname.split("."), module)
            else:
                with numba_caches_off():
                    plugin = pickle.loads(self.pickled)
            yield plugin


def hashed(*parts: str) -> str:
    """Return one hash of some texts."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
