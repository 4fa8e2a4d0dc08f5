"""From what a user types to scenario files: a file, a folder, or a bundled name."""

from pathlib import Path

from capbench.errors import InputError, nearest

BUNDLED = (Path(__file__).parents[1] / "bundled").resolve()
_SUFFIXES = (".yaml", ".yml")


def _files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.name.startswith(".")
    )


def bundled_name(path: Path) -> str | None:
    """The name of a bundled file, like `paper/arms`; None for any other file."""
    path = path.resolve()
    if path.is_relative_to(BUNDLED):
        return path.relative_to(BUNDLED).with_suffix("").as_posix()
    return None


def bundled() -> dict[str, Path]:
    """Every bundled scenario by name."""
    return {bundled_name(path) or path.stem: path for path in _files_in(BUNDLED, "**/*")}


def local_files(given: str | Path) -> list[Path]:
    """The file, or the folder's files, that a path names; empty if there is none."""
    path = Path(given).expanduser()
    try:
        if path.is_dir():
            return _files_in(path)
        return [path] if path.exists() else []
    except OSError:
        return []  # not a possible path, but it may be a name


def find_files(given: str | Path) -> list[Path]:
    """The scenario files for one argument. What is on disk comes before a bundled name."""
    if files := local_files(given):
        return files
    names, name = bundled(), str(given).rstrip("/")
    if files := [path for n, path in names.items() if n == name or n.startswith(f"{name}/")]:
        return files
    path = Path(given)
    if len(name) < 250 and path.is_dir():
        raise InputError(f"the folder {given} holds no .yaml or .yml file")
    suites = {known.partition("/")[0] for known in names}
    beside = [str(file) for file in _files_in(path.parent)] if len(name) < 250 else []
    hint = nearest(name, {*names, *suites, *beside})
    if not hint.startswith("Did"):
        hint = "`capbench scenarios` lists the bundled ones."
    raise InputError(f"there is no scenario file, folder or bundled name {name!r}. {hint}")
