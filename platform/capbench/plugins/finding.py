"""The code of a policy that is given as a file, a module or a class."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from capbench.errors import InputError, nearest
from capbench.model.policy import Policy
from capbench.versioning import sources
from capbench.versioning.behaviour import behaviour
from capbench.versioning.code import Code, hashed, imported, snapshot_of, with_imports_as_they_run
from capbench.versioning.pickling import by_value
from capbench.versioning.snapshot import Snapshot
from capbench.versioning.sources import Source


def summary_of(policy: type[Policy]) -> str:
    """The first paragraph of a class's own docstring, on one line."""
    return " ".join(inspect.cleandoc(policy.__doc__ or "").split("\n\n")[0].split())


def from_file(path: Path, qualname: str | None) -> Code:
    """The policy in a file; with no `qualname`, its only one."""
    if not path.is_file():
        others = [other.name for other in path.parent.glob("*.py")]
        hint = f" {nearest(path.name, others)}" if others else ""
        raise InputError(f"there is no policy file {path}.{hint}")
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
    code = _from_source(root, folders, qualname, str(path))
    return replace(code, reference=f"{path}:{code.qualname}")


def _may_be_called(name: str, path: Path) -> bool:
    """Whether a file can go by `name` without hiding a library, as `random.py` would."""
    if not name.isidentifier() or name in sys.stdlib_module_names or name.startswith("capbench"):
        return False
    return all(
        found == path or not sources.is_installed(found) for _, found in sources.locate(name)
    )


def from_module(module: str, qualname: str, folders: Sequence[Path] = ()) -> Code:
    """The policy in a module that is installed, or lies in one of `folders`."""
    reference = f"{module}:{qualname}"
    if path := dict(sources.locate(module, folders)).get(module):
        code = _from_source(sources.read_source(module, path), folders, qualname, module)
        return replace(code, reference=reference)
    # A compiled extension, or nothing at all: the import says which.
    _class_in(Snapshot(), module, qualname, module)
    return Code(qualname, reference, module, qualname, reference, Snapshot(), has_source=False)


def _from_source(root: Source, folders: Sequence[Path], qualname: str | None, shown: str) -> Code:
    found = with_imports_as_they_run(root, folders, shown)
    snapshot = snapshot_of(found)
    qualname, policy = _class_in(snapshot, root.name, qualname, shown)
    digest = hashed(sources.digest([*found, *_installed_bases(policy, found)], root.name), qualname)
    return Code(policy.__name__, "", root.name, qualname, digest, snapshot)


def _installed_bases(policy: type, found: Sequence[Source]) -> Iterator[Source]:
    """The source of another installed plugin that `policy` builds on."""
    known = {source.name for source in found}
    for base in policy.__mro__[1:]:
        name = base.__module__
        if issubclass(base, Policy) and name not in known and not name.startswith("capbench."):
            path = dict(sources.locate(name)).get(name)
            if path and sources.is_installed(path):
                yield from sources.with_local_imports(sources.read_source(name, path))


def _class_in(
    snapshot: Snapshot, name: str, qualname: str | None, shown: str
) -> tuple[str, type[Policy]]:
    module = imported(snapshot, name, shown)
    own = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type)
        and issubclass(value, Policy)
        and value.__module__ == module.__name__
        and value.__name__ == name
    }
    if qualname is None:
        complete = [name for name, value in own.items() if not inspect.isabstract(value)]
        names = complete or list(own)
        if not names:
            raise InputError(f"{shown} defines no subclass of capbench.Policy")
        if len(names) > 1:
            raise InputError(
                f"{shown} defines several policies ({', '.join(names)}). "
                f"Name one, as in {Path(shown).name}:{names[0]}"
            )
        qualname = names[0]
    try:
        policy = reduce(getattr, qualname.split("."), module)
    except AttributeError:
        raise InputError(f"{shown} has no class {qualname!r}. {nearest(qualname, own)}") from None
    return qualname, checked_class(policy)


def checked_class(policy: object) -> type[Policy]:
    """`policy`, if it is a complete subclass of `Policy`."""
    if isinstance(policy, Policy):
        raise InputError(f"give the class {type(policy).__name__}, not an object of it")
    if not (isinstance(policy, type) and issubclass(policy, Policy)):
        raise InputError(f"{policy!r} is not a subclass of capbench.Policy")
    if missing := sorted(policy.__abstractmethods__):
        raise InputError(f"{policy.__name__} must define {' and '.join(missing)}")
    return policy


def from_class(policy: type[Policy]) -> Code:
    """The policy that a class object is now, whatever its file says."""
    name, qualname = policy.__module__, policy.__qualname__
    file = getattr(sys.modules.get(name), "__file__", None)
    path = Path(file).resolve() if file and file.endswith(".py") and Path(file).is_file() else None
    if path and name != "__main__" and "<locals>" not in qualname:
        try:
            top = path.parents[name.count(".") + (path.name == "__init__.py")]
            code = from_module(name, qualname, [] if sources.is_installed(path) else [top])
            with code.loaded() as on_disk:
                fresh = behaviour(on_disk)
            if fresh == behaviour(policy):
                by_file = "." not in name and not sources.is_installed(path)
                return replace(code, reference=f"{path}:{qualname}") if by_file else code
        except (InputError, IndexError):
            pass  # not what an import gives, so it travels by value

    found: Sequence[Source] = ()
    if path:
        found = sources.with_local_imports(sources.read_source(name, path), [path.parent])
    return Code(
        name=policy.__name__,
        reference="",
        module=name,
        qualname=qualname,
        digest=hashed(sources.digest(found, name), behaviour(policy)),
        snapshot=snapshot_of([source for source in found if source.name != "__main__"]),
        pickled=by_value(policy),
        has_source=path is not None,
    )
