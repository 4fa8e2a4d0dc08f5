"""A module's source with the local modules that it imports, found without running any of them."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from capbench.plugins.versions.recorded import OURS


@dataclass(frozen=True)
class Source:
    """One module as it stood on disk. The `path` of a namespace package is its folder."""

    name: str
    path: str
    text: bytes

    @property
    def folder(self) -> Path | None:
        """Where its submodules are, if it is a package."""
        path = Path(self.path)
        if path.name == "__init__.py":
            return path.parent
        return None if path.suffix == ".py" else path

    @property
    def relative_path(self) -> str:
        """Its path from the folder that holds its top package."""
        path = Path(self.path)
        depth = self.name.count(".") + (2 if path.name == "__init__.py" else 1)
        return "/".join(path.parts[-depth:])


def read_source(name: str, path: Path) -> Source:
    """Read a module. Line ends are unified, so that a Windows checkout has the same version."""
    text = b"" if path.is_dir() else path.read_bytes().replace(b"\r\n", b"\n")
    return Source(name, str(path), text)


def digest(sources: Iterable[Source], nameless: str = "") -> str:
    """A hash of the modules' names and texts. The name `nameless` does not count."""
    parts = sorted((b"" if s.name == nameless else s.name.encode(), s.text) for s in sources)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def _library_folders() -> tuple[Path, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[key] for key in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    return tuple(Path(folder).resolve() for folder in folders)


@cache
def is_installed(file: str | Path) -> bool:
    """Whether a file belongs to Python or an installed library, and so is not local."""
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(map(path.is_relative_to, _library_folders()))


def _in_folder(folder: Path, name: str) -> Path | None:
    return next(filter(Path.is_file, (folder / name / "__init__.py", folder / f"{name}.py")), None)


def _locate_top(name: str, folders: Sequence[Path]) -> Path | None:
    if not name.isidentifier() or name in sys.stdlib_module_names:
        return None
    if name not in OURS:
        for folder in folders:
            if found := _in_folder(folder, name):
                return found
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec is not None and spec.origin is not None:
        return Path(spec.origin) if spec.origin.endswith(".py") else None
    namespaces = [folder / name for folder in folders]
    namespaces += map(Path, (spec and spec.submodule_search_locations) or [])
    return next(filter(Path.is_dir, namespaces), None)


def locate(name: str, folders: Sequence[Path] = ()) -> Iterator[tuple[str, Path]]:
    """The packages above the module `name`, then that module, as far as they have source."""
    found, *below = name.split(".")
    path = _locate_top(found, folders)
    while path is not None:
        yield found, path
        folder = Source(found, str(path), b"").folder
        if not below or folder is None:
            return
        part = below.pop(0)
        found = f"{found}.{part}"
        path = _in_folder(folder, part) or (folder / part if (folder / part).is_dir() else None)


@lru_cache(maxsize=1024)
def imported_names(text: bytes) -> tuple[str, ...]:
    """Every module that a text may import, anywhere in it. Relative ones keep their dots."""
    names = []
    for node in (node for statement in _statements(text) for node in ast.walk(statement)):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                base = "." * node.level + (f"{node.module}." if node.module else "")
                names += [base + alias.name for alias in node.names]
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                names.append(name)
    return tuple(names)


def has_computed_import(text: bytes) -> bool:
    """Whether a text imports a module whose name is known only when it runs."""
    for statement in _statements(text):
        for node in ast.walk(statement):
            match node:
                case ast.Call(
                    func=ast.Name(id="import_module" | "__import__")
                    | ast.Attribute(attr="import_module"),
                    args=[name, *_],
                ) if not isinstance(name, ast.Constant):
                    return True
    return False


def with_local_imports(root: Source, folders: Sequence[Path] = ()) -> tuple[Source, ...]:
    """`root`, then all that it imports from its own package, `folders` or other local places.

    Installed libraries and capbench itself are left out.
    """
    own = root.name.partition(".")[0]
    found = {root.name: root}
    waiting = [root]
    while waiting:
        source = waiting.pop()
        package = source.name if source.folder else source.name.rpartition(".")[0]
        for relative in (*imported_names(source.text), package):
            try:
                wanted = importlib.util.resolve_name(relative, package)
            except ImportError:
                continue
            top = wanted.partition(".")[0]
            if top in OURS:
                continue
            for name, path in locate(wanted, folders):
                if top != own and is_installed(path):
                    break
                if name not in found:
                    found[name] = read_source(name, path)
                    waiting.append(found[name])
    return tuple(found.values())


def statements_of(source: Source) -> Source:
    """A module without the comments and empty lines between its top-level statements."""
    lines, kept = source.text.split(b"\n"), []
    for node in _statements(source.text):
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        kept += lines[first - 1 : node.end_lineno]
    return replace(source, text=b"\n".join(kept))


def _statements(text: bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []  # reported when the module is run


def late_imports(source: Source) -> set[str]:
    """The top-level names that a module imports inside its functions."""
    nodes = (node for statement in _statements(source.text) for node in ast.walk(statement))
    bodies = [ast.unparse(node) for node in nodes if isinstance(node, ast.FunctionDef)]
    return {name.partition(".")[0] for body in bodies for name in imported_names(body.encode())}
