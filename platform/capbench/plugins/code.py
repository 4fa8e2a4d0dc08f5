"""A policy's code in a form that can be hashed, sent to a worker and loaded there."""

import hashlib
import importlib
import inspect
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from types import ModuleType

from capbench.errors import InputError, nearest
from capbench.model.policy import Policy
from capbench.plugins import sources
from capbench.plugins.behaviour import behaviour, local_modules
from capbench.plugins.pickling import by_value
from capbench.plugins.snapshot import Snapshot
from capbench.plugins.sources import Source
from capbench.simulation.failures import user_traceback


@dataclass(frozen=True)
class Code:
    """A policy class.

    Attributes:
        name: its default label.
        reference: how a command line names it; empty if it lives in a script or a notebook.
        digest: the hash of its source.
        pickled: the class by value, where no import can give it.
        has_source: whether `digest` can be trusted to change with the class.
    """

    name: str
    reference: str
    module: str
    qualname: str
    digest: str
    snapshot: Snapshot
    pickled: bytes | None = None
    has_source: bool = True

    @property
    def built_in(self) -> bool:
        return self.module.startswith("capbench_policies.")

    @contextmanager
    def loaded(self, *, stay: bool = False) -> Iterator[type[Policy]]:
        """The class, with its local modules importable for as long as the block runs."""
        with self.snapshot.active(stay=stay):
            if self.pickled is not None:
                yield pickle.loads(self.pickled)
            else:
                module = importlib.import_module(self.module)
                yield reduce(getattr, self.qualname.split("."), module)  # type: ignore[misc]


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
    code = Code(qualname, reference, module, qualname, reference, Snapshot(), has_source=False)
    _class_in(code, qualname, module)
    return code


def _from_source(root: Source, folders: Sequence[Path], qualname: str | None, shown: str) -> Code:
    found = _with_imports_as_they_run(root, folders, shown)
    code = Code("", "", root.name, "", "", _snapshot(found))
    qualname, policy = _class_in(code, qualname, shown)
    inherited = _installed_bases(policy, found)
    return replace(
        code,
        name=policy.__name__,
        qualname=qualname,
        digest=_hash(sources.digest([*found, *inherited], root.name), qualname),
    )


# For each snapshot, the local modules that its import loaded although its text did not show them.
_UNFORESEEN: dict[Snapshot, dict[str, Path]] = {}


def _with_imports_as_they_run(root: Source, folders: Sequence[Path], shown: str) -> list[Source]:
    """Importing finds what reading misses: modules behind `sys.path.insert` or a computed name."""
    found = {source.name: source for source in sources.with_local_imports(root, folders)}
    snapshot = _snapshot(list(found.values()))
    if snapshot.sources and snapshot not in _UNFORESEEN:
        before = set(sys.modules)
        try:
            _imported(snapshot, root.name, shown)
        finally:
            new = local_modules().keys() - before
            modules = {name: sys.modules.pop(name) for name in new}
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


def _imported(snapshot: Snapshot, module: str, shown: str) -> ModuleType:
    try:
        with snapshot.active(), redirect_stdout(sys.stderr):
            return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{shown} could not be imported:\n{user_traceback(error)}") from error


def _snapshot(found: Sequence[Source]) -> Snapshot:
    return Snapshot(tuple(s for s in found if s.name.partition(".")[0] != "capbench_policies"))


def _installed_bases(policy: type, found: Sequence[Source]) -> Iterator[Source]:
    """The source of another installed plugin that `policy` builds on."""
    known = {source.name for source in found}
    for base in policy.__mro__[1:]:
        name = base.__module__
        if issubclass(base, Policy) and name not in known and not name.startswith("capbench."):
            path = dict(sources.locate(name)).get(name)
            if path and sources.is_installed(path):
                yield from sources.with_local_imports(sources.read_source(name, path))


def _hash(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _class_in(code: Code, qualname: str | None, shown: str) -> tuple[str, type[Policy]]:
    module = _imported(code.snapshot, code.module, shown)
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
        digest=_hash(sources.digest(found, name), behaviour(policy)),
        snapshot=_snapshot([source for source in found if source.name != "__main__"]),
        pickled=by_value(policy),
        has_source=path is not None,
    )
