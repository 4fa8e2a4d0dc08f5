"""Importing a plugin's module once, to check it and to find all the local modules that it needs."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from capbench.errors import InputError, user_traceback
from capbench.plugins.versions import sources, surroundings
from capbench.plugins.versions.behaviour import local_modules
from capbench.plugins.versions.recorded import OURS
from capbench.plugins.versions.snapshot import Snapshot
from capbench.plugins.versions.sources import Source


def snapshot_of(modules: Sequence[Source]) -> Snapshot:
    """Make a snapshot of some modules, but for capbench's own, which are imported as usual."""
    return Snapshot(tuple(module for module in modules if module.package not in OURS))


def imported(snapshot: Snapshot, module: str, shown_name: str) -> ModuleType:
    """Import a module from a snapshot. If that fails, the error calls it `shown_name`."""
    try:
        with snapshot.active(), redirect_stdout(sys.stderr):
            return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{shown_name} could not be imported:\n{user_traceback(error)}") from error


def with_imports_as_they_run(
    root: Source, folders: Sequence[Path], shown_name: str
) -> list[Source]:
    """Return a module and all the local ones that it needs.

    Reading its text finds most of those. Importing it finds the rest: modules behind
    `sys.path.insert`, or with a computed name.
    """
    foreseen = sources.with_local_imports(root, folders)
    snapshot = snapshot_of(foreseen)
    paths = _unforeseen_modules(snapshot, root.name, shown_name)
    unforeseen = [sources.read_source(name, path) for name, path in paths.items() if path.is_file()]
    modules = {module.name: module for module in foreseen}
    if unforeseen or snapshot.added_folders:
        for start in [*unforeseen, root]:
            for module in sources.with_local_imports(start, [*folders, *snapshot.added_folders]):
                modules.setdefault(module.name, module)
    return list(modules.values())


def _unforeseen_modules(snapshot: Snapshot, module: str, shown_name: str) -> dict[str, Path]:
    """Return the file of each local module that an import loads, and that the snapshot lacks."""
    if not snapshot.sources:
        return {}
    # The answer is kept for as long as the imported modules are, since those are not run again.
    memory = surroundings.memory()
    key = (_unforeseen_modules, snapshot)
    if key not in memory:
        before = set(sys.modules)
        try:
            imported(snapshot, module, shown_name)
        finally:
            loaded = {name: sys.modules.pop(name) for name in local_modules(besides=before)}
        memory[key] = {name: Path(str(module.__file__)) for name, module in loaded.items()}
    paths: dict[str, Path] = memory[key]
    return paths
