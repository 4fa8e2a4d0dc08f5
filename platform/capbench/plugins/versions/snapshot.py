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
from capbench.plugins.versions.sources import Source, statements_of, submodule_folder


class _Loader(importlib.machinery.SourceFileLoader):
    """Runs a module from its text in a snapshot. `path` is only where its data files are."""

    def __init__(self, source: Source, path: str, snapshot: "Snapshot") -> None:
        super().__init__(source.name, path)
        self._source = source
        self.snapshot = snapshot

    def get_code(self, fullname: str | None) -> types.CodeType:
        # Tracebacks and debuggers name the user's file, and show these lines even where it is not.
        path = self._source.path
        text = self._source.text
        code = compile(text, path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(text).splitlines(keepends=True)
        linecache.cache[path] = (len(text), None, lines, path)
        return code

    def exec_module(self, module: types.ModuleType) -> None:
        # An edit to a comment may keep the version, so it must keep the numbers.
        with surroundings.seeded_for_import(statements_of(self._source).text):
            super().exec_module(module)


def path_here(source: Source) -> Path:
    """Return a module's path in this process: the user's own file, or else a shipped copy."""
    path = Path(source.path)
    if not path.exists():
        for folder in sys.path:
            if (shipped := Path(folder, source.relative_path)).exists():
                return shipped
    return path


@dataclass
class _Loaded:
    """What importing a snapshot has done in this process, to be put back whenever it is active.

    Attributes:
        modules: the imported modules, by name.
        folders: those that they added to `sys.path`.
        changes: what else they changed in the process, such as variables: see `surroundings`.
    """

    modules: dict[str, types.ModuleType] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)


@contextmanager
def numba_caches_off(names: Sequence[str] = ()) -> Iterator[None]:
    """Let Numba cache nothing on disk for some modules, or for the user's local ones.

    Its caches miss edits to other files, and data that was compiled in as a constant. Every
    decorator with `cache=True` makes a `Cache`, so that is turned into one that keeps nothing.
    """
    from numba.core.caching import Cache, NullCache

    cache_class: Any = Cache
    usual_init = cache_class.__init__

    def init(cache: Any, py_func: types.FunctionType) -> None:
        if py_func.__module__ in names or is_local(py_func.__module__):
            cache.__class__ = NullCache
        else:
            usual_init(cache, py_func)

    cache_class.__init__ = init
    try:
        yield
    finally:
        cache_class.__init__ = usual_init


@dataclass(frozen=True)
class Snapshot:
    """Some modules that are imported from memory, and not from their files."""

    sources: tuple[Source, ...] = ()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        """Tell Python how to import one of its modules, while it is on `sys.meta_path`."""
        source = next((source for source in self.sources if source.name == name), None)
        if source is None:
            return None
        module_path = path_here(source)
        folder = submodule_folder(module_path)
        if folder == module_path:  # It is a namespace package, which has no code.
            namespace = importlib.machinery.ModuleSpec(name, None, is_package=True)
            namespace.submodule_search_locations = [str(folder)]
            return namespace
        return importlib.util.spec_from_file_location(
            name,
            str(module_path),
            loader=_Loader(source, str(module_path), self),
            submodule_search_locations=[str(folder)] if folder else None,
        )

    @contextmanager
    def active(self, *, stay: bool = False) -> Iterator[None]:
        """Let these modules stand in for any of their names, and then put the caller's back.

        So two plugins can each have a module of one name, and neither meets what the other's
        import did to the process. With `stay`, modules that replaced nothing remain importable,
        for a policy object that outlives the call.
        """
        if not self.sources:
            yield
            return
        loaded = surroundings.memory().setdefault(self, _Loaded())
        callers_modules = self._take_out_modules()
        callers_path = sys.path.copy()
        callers_surroundings = surroundings.current()
        self._put_in(loaded)
        try:
            with numba_caches_off([source.name for source in self.sources]):
                yield
        finally:
            sys.meta_path.remove(self)
            if not loaded.modules:  # They were imported in this block.
                changes = surroundings.changes(callers_surroundings, surroundings.current())
                loaded.changes = dict(changes)
            loaded.modules = self._take_out_modules()
            added_folders = [folder for folder in sys.path if folder not in callers_path]
            loaded.folders = list(dict.fromkeys([*loaded.folders, *added_folders]))
            if stay:
                sys.modules.update(loaded.modules)
                if self not in sys.meta_path:
                    sys.meta_path.append(self)
            else:
                sys.path[:] = callers_path
                surroundings.restore(callers_surroundings)
            sys.modules.update(callers_modules)

    def _take_out_modules(self) -> dict[str, types.ModuleType]:
        """Remove and return the imported modules that have the names of its own."""
        names = [source.name for source in self.sources]
        return {name: sys.modules.pop(name) for name in names if name in sys.modules}

    def _put_in(self, loaded: _Loaded) -> None:
        surroundings.apply(loaded.changes)
        sys.modules.update(loaded.modules)
        sys.path += [folder for folder in loaded.folders if folder not in sys.path]
        sys.meta_path.insert(0, self)

    @property
    def added_folders(self) -> list[Path]:
        """The folders that these modules put on the import path when they ran."""
        loaded = surroundings.memory().get(self, _Loaded())
        return [Path(folder).resolve() for folder in loaded.folders]
