"""From what a user types to scenario files. It may be a file, a folder or a bundled name."""

from pathlib import Path

from capbench.errors import InputError, nearest

BUNDLED = (Path(__file__).parents[1] / "bundled").resolve()
_SUFFIXES = (".yaml", ".yml")
_LONGEST_FILE_NAME = 250  # Asking the system about a longer one is an error.


def find_files(given: str | Path) -> list[Path]:
    """Return the scenario files for one argument. What is on disk comes before a bundled name."""
    name = str(given).rstrip("/")
    files = local_files(given) or _bundled_files(name)
    if not files:
        raise _not_found(given, name)
    return files


def local_files(given: str | Path) -> list[Path]:
    """Return the file that a path names, or a folder's scenario files, or else none."""
    path = Path(given).expanduser()
    try:
        if path.is_dir():
            return _scenario_files(path)
        return [path] if path.exists() else []
    except OSError:  # It is no possible path, but it may be a name.
        return []


def bundled() -> dict[str, Path]:
    """Return the file of every bundled scenario, by its name."""
    return {bundled_name(path) or path.stem: path for path in _scenario_files(BUNDLED, "**/*")}


def bundled_name(path: Path) -> str | None:
    """Return the name of a bundled file, such as `paper/arms`, or None for any other file."""
    path = path.resolve()
    if path.is_relative_to(BUNDLED):
        return path.relative_to(BUNDLED).with_suffix("").as_posix()
    return None


def _bundled_files(scenario_or_suite: str) -> list[Path]:
    return [
        path
        for name, path in bundled().items()
        if name == scenario_or_suite or name.startswith(f"{scenario_or_suite}/")
    ]


def _scenario_files(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.name.startswith(".")
    )


def _not_found(given: str | Path, name: str) -> InputError:
    known = set(bundled())
    known |= {scenario.partition("/")[0] for scenario in known}
    if len(name) < _LONGEST_FILE_NAME:
        if Path(given).is_dir():
            return InputError(f"the folder {given} holds no .yaml or .yml file")
        known.update(map(str, _scenario_files(Path(given).parent)))
    hint = nearest(name, known)
    if not hint.startswith("Did"):  # It would list them all.
        hint = "`capbench scenarios` lists the bundled ones."
    return InputError(f"there is no scenario file, folder or bundled name {name!r}. {hint}")
