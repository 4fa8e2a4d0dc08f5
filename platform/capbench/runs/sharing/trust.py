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
from capbench.scenario.overrides import texts_in
from capbench_tracking.formats.sheets import printable
from capbench_tracking.store.location import Location, current_owner


def _note_of(text: bytes, location: Location) -> Path:
    whose = repr((current_owner(), location)).encode(errors="replace")
    return cache_folder() / "own-code" / hashlib.sha256(whose + text).hexdigest()[:32]


def note_as_own(texts: Iterable[bytes], location: Location) -> None:
    """Remember the sources that the user stores, so that they replay after an edit too."""
    with suppress(OSError):  # then a replay asks
        for note in (_note_of(text, location) for text in texts):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _is_own(file: Path, module: Path, places: list[Path], location: Location) -> bool:
    text = file.read_bytes()
    twins = (place / module for place in places if (place / module).is_file())
    return _note_of(text, location).exists() or any(read_source("", t).text == text for t in twins)


def foreign_code(
    scenario: Mapping[str, Any], folder: Path, names: Iterable[str], location: Location
) -> list[str]:
    """The code that a downloaded scenario would run, and that is the same as no file of the user's.

    `names` are how its plugins were named when they ran, which says where such files may be.
    """
    here = Path.cwd()
    named = ((here / name.rpartition(":")[0]).resolve().parent for name in names if ".py:" in name)
    places = [
        place
        for place in named
        if place.is_relative_to(here) and "artifacts" not in place.relative_to(here).parts
    ]
    places += [here, *map(Path, filter(None, sys.path))]
    found = []
    for file in sorted(folder.rglob("*.py")):
        kind, _, *below = file.relative_to(folder).parts
        below = below[1:] if kind == "policies" else below
        # A policy that is a parameter has a folder of its own, named by its hash.
        module = Path(*below[1:] if re.fullmatch("[0-9a-f]{8}", "".join(below[:1])) else below)
        if kind != "metrics" and not _is_own(file, module, places, location):
            found.append(str(module))
    # Any other code that it names would come from this machine, but by a stranger's choice.
    worlds = [scenario.get(key) for key in ("environment", "sweep", "settings")]
    for name in texts_in(
        [worlds, [[policy["name"], policy.get("params")] for policy in scenario["policies"]]]
    ):
        path = (folder / name.partition(":")[0]).resolve()
        is_stored = path.is_relative_to(folder) and path.is_file() and ".py:" in name
        is_stored = is_stored and path.relative_to(folder).parts[0] != "metrics"
        if re.search(r"\.py\b|^\s*[\w.]+:[\w.]+\s*(\(|$)", name) and not is_stored:
            found.append(name)
    return found


def ask(who: str, files: list[str], folder: Path) -> None:
    """Go on only if a person at a terminal agrees."""
    what = printable(f"{who} would run stored code that is not yours: {', '.join(files)[:300]}")
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(f"{what}. If you trust it, add --trust, or in Python trust=True")
    print(
        f"{what}\nYou can read it in {folder}. Run it? [y/N] ", end="", file=sys.stderr, flush=True
    )
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was run")
