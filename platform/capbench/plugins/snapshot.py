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
from dataclasses import dataclass
from pathlib import Path

from capbench.plugins.sources import Source


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, source: Source, path: str) -> None:
        super().__init__(source.name, path)
        self._source = source

    def get_code(self, fullname: str | None) -> types.CodeType:
        # Tracebacks and debuggers name the user's file, and show these lines even where it is not.
        path, text = self._source.path, self._source.text
        code = compile(text, path, "exec", dont_inherit=True)
        lines = importlib.util.decode_source(text).splitlines(keepends=True)
        linecache.cache[path] = (len(text), None, lines, path)
        return code


def _path_here(source: Source) -> Path:
    """Where a module's data files are: beside the user's file, or in the package as shipped."""
    path = Path(source.path)
    if not path.exists():
        depth = source.name.count(".") + (2 if path.name == "__init__.py" else 1)
        for folder in sys.path:
            if (shipped := Path(folder, *path.parts[-depth:])).exists():
                return shipped
    return path


# The modules that each snapshot has loaded in this process.
_LOADED: dict["Snapshot", dict[str, types.ModuleType]] = {}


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
        here = Source(name, str(_path_here(source)), b"")
        if here.folder == Path(here.path):
            namespace = importlib.machinery.ModuleSpec(name, None, is_package=True)
            namespace.submodule_search_locations = [here.path]
            return namespace
        return importlib.util.spec_from_file_location(
            name,
            here.path,
            loader=_Loader(source, here.path),
            submodule_search_locations=[str(here.folder)] if here.folder else None,
        )

    @contextmanager
    def active(self, *, stay: bool = False) -> Iterator[None]:
        """Let these modules stand in for any of their names, then put the caller's back.

        Two plugins can so each have a module of one name. With `stay`, modules that replaced
        nothing remain importable, for a policy object that outlives the call.
        """
        names = [source.name for source in self.sources]
        hidden = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        sys.modules.update(_LOADED.get(self, {}))
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            _LOADED[self] = {name: sys.modules.pop(name) for name in names if name in sys.modules}
            if stay:
                sys.modules.update(_LOADED[self])
                if self not in sys.meta_path:
                    sys.meta_path.append(self)
            sys.modules.update(hidden)
