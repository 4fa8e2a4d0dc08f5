"""A plugin's source as it was hashed, importable in any process.

Trials run the snapshot, never the files. So an edit in the middle of a run, a stale import in a
notebook or an old copy on a node cannot put one code's numbers under another's version.
"""

import importlib.machinery
import importlib.util
import linecache
import sys
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capbench.plugins.versions import surroundings
from capbench.plugins.versions.behaviour import is_local
from capbench.plugins.versions.sources import Source, statements_of


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, source: Source, path: str, snapshot: "Snapshot") -> None:
        super().__init__(source.name, path)
        self._source = source
        self.snapshot = snapshot

    def get_code(self, fullname: str | None) -> types.CodeType:
        # Tracebacks and debuggers name the user's file, and show these lines even where it is not.
        path, text = self._source.path, self._source.text
        code = compile(text, path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(text).splitlines(keepends=True)
        linecache.cache[path] = (len(text), None, lines, path)
        return code

    def exec_module(self, module: types.ModuleType) -> None:
        # An edit to a comment may keep the version, so it must keep the numbers.
        with surroundings.seeded_for_import(statements_of(self._source).text):
            super().exec_module(module)


def path_here(source: Source) -> Path:
    """Where a module's data files are: beside the user's file, or in the package as shipped."""
    path = Path(source.path)
    if not path.exists():
        for folder in sys.path:
            if (shipped := Path(folder, source.relative_path)).exists():
                return shipped
    return path


@dataclass
class _Loaded:
    """What a snapshot has made in this process: modules, additions to `sys.path`, surroundings."""

    modules: dict[str, types.ModuleType] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)


@contextmanager
def numba_caches_off(names: Sequence[str] = ()) -> Iterator[None]:
    """Let Numba cache nothing on disk for some modules, or for the user's local ones.

    Its caches miss edits to other files, and data that was compiled in as a constant. The cache
    of every decorator is a `Cache`.
    """
    from numba.core.caching import Cache, NullCache

    kind: Any = Cache
    original = kind.__init__

    def unless_theirs(cache: Any, py_func: Any) -> None:
        if py_func.__module__ in names or is_local(py_func.__module__):
            cache.__class__ = NullCache
        else:
            original(cache, py_func)

    kind.__init__ = unless_theirs
    try:
        yield
    finally:
        kind.__init__ = original


@dataclass(frozen=True)
class Snapshot:
    """Modules to import from memory."""

    sources: tuple[Source, ...] = ()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        """The hook for `sys.meta_path`."""
        source = next((source for source in self.sources if source.name == name), None)
        if source is None:
            return None
        here = Source(name, str(path_here(source)), b"")
        if here.folder == Path(here.path):
            namespace = importlib.machinery.ModuleSpec(name, None, is_package=True)
            namespace.submodule_search_locations = [here.path]
            return namespace
        return importlib.util.spec_from_file_location(
            name,
            here.path,
            loader=_Loader(source, here.path, self),
            submodule_search_locations=[str(here.folder)] if here.folder else None,
        )

    @contextmanager
    def active(self, *, stay: bool = False) -> Iterator[None]:
        """Let these modules stand in for any of their names, then put the caller's back.

        Two plugins can so each have a module of one name, and neither meets what the other's
        import did to the process. With `stay`, modules that replaced nothing remain importable,
        for a policy object that outlives the call.
        """
        if not self.sources:
            yield
            return
        names = [source.name for source in self.sources]
        loaded = surroundings.memory().setdefault(self, _Loaded())
        hidden = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        callers_path, before = sys.path.copy(), surroundings.current()
        surroundings.apply(loaded.changes)
        sys.modules.update(loaded.modules)
        sys.path += [folder for folder in loaded.folders if folder not in sys.path]
        sys.meta_path.insert(0, self)
        try:
            with numba_caches_off(names):
                yield
        finally:
            sys.meta_path.remove(self)
            if not loaded.modules:
                loaded.changes = dict(surroundings.changes(before, surroundings.current()))
            loaded.modules = {name: sys.modules.pop(name) for name in names if name in sys.modules}
            added = (folder for folder in sys.path if folder not in callers_path)
            loaded.folders = list(dict.fromkeys([*loaded.folders, *added]))
            if stay:
                sys.modules.update(loaded.modules)
                if self not in sys.meta_path:
                    sys.meta_path.append(self)
            else:
                sys.path[:] = callers_path
                surroundings.restore(before)
            sys.modules.update(hidden)

    @property
    def added_folders(self) -> list[Path]:
        """The folders that these modules have put on the import path when they ran."""
        return [
            Path(folder).resolve() for folder in surroundings.memory().get(self, _Loaded()).folders
        ]
