"""Whether stored code may run unasked. A store may hold anyone's, under any owner's name."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from capbench.common.folders import cache_folder
from capbench.errors import InputError
from capbench.plugins.versions.sources import read_source
from capbench.scenario.texts import texts_in
from capbench_tracking.formats.sheets import printable
from capbench_tracking.store.location import Location, current_owner

_METRICS_FOLDER = "metrics"  # A replay runs no metric, so their code needs no trust.
_HASH_FOLDER = re.compile("[0-9a-f]{8}")
# A text that could name a plugin as `file.py` or as `module:Class`.
_NAMES_CODE = re.compile(r"\.py\b|^\s*[\w.]+:[\w.]+\s*(\(|$)")


def note_as_own(texts: Iterable[bytes], location: Location) -> None:
    """Remember the sources that the user stores, so that they replay unasked after an edit too."""
    with suppress(OSError):  # Without the note, a replay asks.
        for text in texts:
            note = _note_for(text, location)
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _note_for(text: bytes, location: Location) -> Path:
    """Return the empty file whose presence says that the user has put a source into a store."""
    owner_and_store = repr((current_owner(), location)).encode(errors="replace")
    return cache_folder() / "own-code" / hashlib.sha256(owner_and_store + text).hexdigest()[:32]


def foreign_code(
    scenario: Mapping[str, Any], folder: Path, names: Iterable[str], location: Location
) -> list[str]:
    """Return the code that a downloaded scenario would run, and that is not the user's own.

    Args:
        scenario: the keys of the scenario's file.
        folder: where `bundle.scenario_of` has put the stored sources.
        names: how its plugins were named when they ran, which says where the user may have them.
        location: the store that it came from.
    """
    users_folders = _users_folders(names)
    foreign = []
    for file in sorted(folder.rglob("*.py")):
        downloaded = file.relative_to(folder)
        if downloaded.parts[0] == _METRICS_FOLDER:
            continue
        module = _module_path(downloaded)
        if not _is_own(file.read_bytes(), module, users_folders, location):
            foreign.append(str(module))
    return foreign + _names_of_unstored_code(scenario, folder)


def _users_folders(names: Iterable[str]) -> list[Path]:
    """Return the folders in which the user may have a plugin.

    The stored names are a stranger's text, so they may lead neither outside the current folder
    nor into a store's own copies.
    """
    here = Path.cwd()
    folders = []
    for name in names:
        if ".py:" not in name:
            continue
        folder = (here / name.rpartition(":")[0]).resolve().parent
        if folder.is_relative_to(here) and "artifacts" not in folder.relative_to(here).parts:
            folders.append(folder)
    return [*folders, here, *(Path(entry) for entry in sys.path if entry)]


def _module_path(downloaded: Path) -> Path:
    """Return a downloaded file's path as an import sees it, without the folders that we added.

    Those are `policies/VERSION/source` or `environment/HASH`, and one more named by a hash for a
    policy that is a parameter.
    """
    parts = downloaded.parts[3:] if downloaded.parts[0] == "policies" else downloaded.parts[2:]
    if parts and _HASH_FOLDER.fullmatch(parts[0]):
        parts = parts[1:]
    return Path(*parts)


def _is_own(text: bytes, module: Path, users_folders: list[Path], location: Location) -> bool:
    """Whether the user stored this very source, or has it as a module of the same name."""
    if _note_for(text, location).exists():
        return True
    namesakes = [folder / module for folder in users_folders]
    return any(file.is_file() and read_source("", file).text == text for file in namesakes)


def _names_of_unstored_code(scenario: Mapping[str, Any], folder: Path) -> list[str]:
    """Such code would come from this machine, but by a stranger's choice."""
    worlds = [scenario.get(key) for key in ("environment", "sweep", "settings")]
    policies = [[policy["name"], policy.get("params")] for policy in scenario["policies"]]
    names = filter(_NAMES_CODE.search, texts_in([worlds, policies]))
    return [name for name in names if not _is_downloaded(name, folder)]


def _is_downloaded(name: str, folder: Path) -> bool:
    file = (folder / name.partition(":")[0]).resolve()
    if ".py:" not in name or not file.is_relative_to(folder) or not file.is_file():
        return False
    return file.relative_to(folder).parts[0] != _METRICS_FOLDER


def ask(who: str, files: list[str], folder: Path) -> None:
    """Return only if a person at a terminal agrees to run some files, which lie in `folder`."""
    warning = printable(f"{who} would run stored code that is not yours: {', '.join(files)[:300]}")
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(f"{warning}. If you trust it, add --trust, or in Python trust=True")
    question = f"You can read it in {folder}. Run it? [y/N] "
    print(f"{warning}\n{question}", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was run")
