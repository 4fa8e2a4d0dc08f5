"""The code of a plugin that is given as a file, a module, a class or a function."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from capbench.errors import InputError, nearest
from capbench.plugins.kinds import ENVIRONMENT, Kind
from capbench.plugins.versions import sources
from capbench.plugins.versions.behaviour import behaviour
from capbench.plugins.versions.by_value import by_value
from capbench.plugins.versions.code import (
    Code,
    hashed,
    imported,
    snapshot_of,
    with_imports_as_they_run,
)
from capbench.plugins.versions.libraries import imported_libraries
from capbench.plugins.versions.recorded import OURS, VERSIONS
from capbench.plugins.versions.snapshot import Snapshot
from capbench.plugins.versions.sources import Source
from capbench.plugins.versions.transcripts import transcript


def summary_of(plugin: Any) -> str:
    """The first paragraph of a plugin's own docstring, on one line."""
    return " ".join(inspect.cleandoc(plugin.__doc__ or "").split("\n\n")[0].split())


def from_file(kind: Kind, path: Path, qualname: str | None) -> Code:
    """The plugin in a file; with no `qualname`, its only one."""
    if not path.is_file():
        others = [other.name for other in path.parent.glob("*.py")]
        hint = f" {nearest(path.name, others)}" if others else ""
        raise InputError(f"there is no {kind.noun} file {path}.{hint}")
    path = path.resolve()
    root = sources.read_source(path.stem, path)
    folders = [path.parent]
    if any(name.startswith(".") for name in sources.imported_names(root.text)):
        while (folders[-1] / "__init__.py").is_file():
            root = replace(root, name=f"{folders[-1].name}.{root.name}")
            folders.append(folders[-1].parent)
    if len(folders) == 1 and not _may_be_called(path.stem, path):
        root = replace(root, name=f"capbench_plugin_{sources.digest([root], root.name)[:12]}")
    # A file may also import a package that it lies in by that package's name.
    tops = {name.partition(".")[0] for name in sources.imported_names(root.text)}
    folders += [parent.parent for parent in path.parents if parent.name in tops - {""}]
    code = _from_source(kind, root, folders, qualname, str(path))
    return replace(code, reference=f"{path}:{code.qualname}")


def _may_be_called(name: str, path: Path) -> bool:
    """Whether a file can go by `name` without hiding a library, as `random.py` would."""
    if not name.isidentifier() or name in sys.stdlib_module_names or name.startswith("capbench"):
        return False
    return all(
        found == path or not sources.is_installed(found) for _, found in sources.locate(name)
    )


def from_module(kind: Kind, module: str, qualname: str, folders: Sequence[Path] = ()) -> Code:
    """The plugin in a module that is installed, or lies in one of `folders`."""
    reference = f"{module}:{qualname}"
    if reference in VERSIONS:
        return Code(qualname, reference, module, qualname, VERSIONS[reference], Snapshot())
    if path := dict(sources.locate(module, folders)).get(module):
        code = _from_source(kind, sources.read_source(module, path), folders, qualname, module)
        return replace(code, reference=reference)
    # A compiled extension, or nothing at all: the import says which.
    _found_in(kind, Snapshot(), module, qualname, module)
    return Code(qualname, reference, module, qualname, reference, Snapshot(), has_source=False)


def _from_source(
    kind: Kind, root: Source, folders: Sequence[Path], qualname: str | None, shown: str
) -> Code:
    found = with_imports_as_they_run(root, folders, shown)
    snapshot = snapshot_of(found)
    qualname, plugin = _found_in(kind, snapshot, root.name, qualname, shown)
    digest = _digest(kind, [*found, *_installed_bases(kind, plugin, found)], root.name)
    return Code(
        name=plugin.__name__,
        reference="",
        module=root.name,
        qualname=qualname,
        digest=hashed(digest, qualname, *_recorded_bases(plugin)),
        snapshot=snapshot,
        libraries=imported_libraries(snapshot.sources),
    )


def _digest(kind: Kind, found: Sequence[Source], root: str) -> str:
    """Stored settings are known by the statements of their environments alone."""
    counted = map(sources.statements_of, found) if kind is ENVIRONMENT else found
    return sources.digest(counted, root)


def _recorded_bases(plugin: Any) -> list[str]:
    """The versions of the bundled plugins that a class builds on."""
    names = (f"{base.__module__}:{base.__qualname__}" for base in getattr(plugin, "__mro__", ()))
    return [VERSIONS[name] for name in names if name in VERSIONS]


def _installed_bases(kind: Kind, plugin: Any, found: Sequence[Source]) -> Iterator[Source]:
    """The source of another installed plugin that a class builds on."""
    known = {source.name for source in found}
    for base in getattr(plugin, "__mro__", ())[1:]:
        name = base.__module__
        if kind.is_class(base) and name not in known and name.partition(".")[0] not in OURS:
            path = dict(sources.locate(name)).get(name)
            if path and sources.is_installed(path):
                yield from sources.with_local_imports(sources.read_source(name, path))


def _found_in(
    kind: Kind, snapshot: Snapshot, module_name: str, qualname: str | None, shown: str
) -> tuple[str, Any]:
    module = imported(snapshot, module_name, shown)
    own = {
        name: value
        for name, value in vars(module).items()
        if kind.looks_like(value) and (value.__module__, value.__name__) == (module_name, name)
    }
    if qualname is None:
        complete = [name for name, value in own.items() if not inspect.isabstract(value)]
        names = complete or list(own)
        if not names:
            raise InputError(f"{shown} defines no {kind.form}")
        if len(names) > 1:
            raise InputError(
                f"{shown} defines several {kind.plural} ({', '.join(names)}). "
                f"Name one, as in {Path(shown).name}:{names[0]}"
            )
        qualname = names[0]
    try:
        plugin = reduce(getattr, qualname.split("."), module)
    except AttributeError:
        raise InputError(
            f"{shown} has no {kind.noun} {qualname!r}. {nearest(qualname, own)}"
        ) from None
    return qualname, kind.checked(plugin)


def from_object(kind: Kind, plugin: Any) -> Code:
    """The plugin that a class or a function is now, whatever its file says."""
    name, qualname = plugin.__module__, plugin.__qualname__
    file = getattr(sys.modules.get(name), "__file__", None)
    path = Path(file).resolve() if file and file.endswith(".py") and Path(file).is_file() else None
    if path and name != "__main__" and "<locals>" not in qualname:
        try:
            top = path.parents[name.count(".") + (path.name == "__init__.py")]
            code = from_module(kind, name, qualname, [] if sources.is_installed(path) else [top])
            with code.loaded() as on_disk:
                fresh = behaviour(on_disk)
            if fresh == behaviour(plugin):
                by_file = "." not in name and not sources.is_installed(path)
                return replace(code, reference=f"{path}:{qualname}") if by_file else code
        except (InputError, IndexError):
            pass  # not what an import gives, so it travels by value

    found: Sequence[Source] = ()
    if path:
        found = sources.with_local_imports(sources.read_source(name, path), [path.parent])
    written = _transcribed(plugin)
    return Code(
        name=plugin.__name__,
        reference="",
        module=name,
        qualname=qualname,
        digest=hashed(_digest(kind, found, name), behaviour(plugin), *_recorded_bases(plugin)),
        snapshot=snapshot_of([source for source in found if source.name != "__main__"]),
        pickled=by_value(plugin),
        has_source=path is not None,
        transcript=written,
        libraries=imported_libraries(written or found),
    )


def _transcribed(plugin: Any) -> tuple[Source, ...]:
    if not (text := transcript(plugin)):
        return ()
    name = f"the_{plugin.__name__.lower()}"
    root = Source(name, str(Path.cwd() / f"{name}.py"), text.encode())
    return snapshot_of(sources.with_local_imports(root, [Path.cwd()])).sources
