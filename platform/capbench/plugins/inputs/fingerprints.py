"""The fingerprint that an input has now, in this process.

The same function serves a trial that reads an input, and a later run that looks at it again.
"""

import hashlib
import os
import platform
import stat
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib import metadata
from pathlib import Path

from capbench.plugins.files import digest_now
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.code import hashed
from capbench.plugins.versions.libraries import release_of
from capbench_tracking.inputs import InputKind, kind_of, subject_of
from capbench_tracking.store.location import RESULTS_FOLDER

PLACE = InputKind.PLACE.named("folders")
_BESIDE_THE_PLUGIN = "<plugin>/"
_MISSING = "missing"
_MADE_BY_A_RUN = ("__pycache__", RESULTS_FOLDER.name)
_HASH_ROUNDS = 50_000  # of a variable, which may be a password that should be slow to guess


@dataclass(frozen=True)
class Folders:
    """The folders in which one plugin's relative paths begin.

    Attributes:
        working: the folder in which the plugin's trials start.
        sources: the folder of the plugin's source, then those of any policies that it wraps.
    """

    working: Path
    sources: tuple[Path, ...]

    @classmethod
    def of(cls, plugin: Plugin) -> "Folders":
        sources = [code.folder for code in plugin.codes]
        return cls(Path.cwd(), tuple(folder for folder in sources if folder is not None))

    def is_portable(self, path: Path) -> bool:
        """Whether a path that a plugin uses now is relative to the working folder."""
        return not path.is_absolute() and Path.cwd() == self.working

    def spell(self, path: Path) -> str:
        """Spell a path so that, where possible, it is the same in a colleague's copy."""
        if self.is_portable(path):
            return str(path)
        absolute = path.absolute()
        if self.sources and absolute.is_relative_to(self.sources[0]):
            return f"{_BESIDE_THE_PLUGIN}{absolute.relative_to(self.sources[0])}"
        return str(absolute)

    def find(self, spelling: str) -> Path:
        """Return the path that `spell` gave a spelling for."""
        if self.sources and spelling.startswith(_BESIDE_THE_PLUGIN):
            return self.sources[0] / spelling.removeprefix(_BESIDE_THE_PLUGIN)
        return self.working / spelling


def fingerprint(name: str, folders: Folders) -> str | None:
    """Return the fingerprint of an input, or None for one that cannot be looked at."""
    kind = kind_of(name)
    subject = subject_of(name)
    if kind is InputKind.UNSEEN:
        return None
    if kind is InputKind.VARIABLE:
        return _of_variable(subject, os.environ.get(subject))
    if kind is InputKind.LIBRARY:
        return release_of(subject)
    if kind is InputKind.PLATFORM:
        return _of_platform(subject)
    if kind is InputKind.PLACE:
        return hashed(repr(folders))[:16]
    try:
        return _OF_PATH[kind](folders.find(subject))
    except (OSError, ValueError):  # a path with a null byte raises the second
        return _MISSING


@lru_cache(maxsize=1024)
def _of_variable(name: str, value: str | None) -> str:
    if value is None:
        return _MISSING
    digest = hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), _HASH_ROUNDS)
    return digest.hex()[:16]


@lru_cache
def _of_platform(distribution: str) -> str:
    if distribution == "python":
        return ".".join(platform.python_version_tuple()[:2])
    return metadata.version(distribution)


def _of_existence(path: Path) -> str:
    mode = path.stat().st_mode
    if stat.S_ISREG(mode):
        return "a file"
    return "a folder" if stat.S_ISDIR(mode) else "a device"


def _of_file(path: Path) -> str:
    return digest_now(path) if path.is_file() else _of_existence(path)


def _of_tree(path: Path) -> str:
    return digest_now(path) if path.is_dir() else _of_file(path)


def _members_of(folder: Path) -> list[Path]:
    return [member for member in folder.iterdir() if member.name not in _MADE_BY_A_RUN]


def _of_listing(path: Path) -> str:
    members = _members_of(path)
    listing = sorted((member.name, member.is_dir()) for member in members)
    return hashed(repr(listing))[:16]


def _of_entries(path: Path) -> str:
    members = _members_of(path)
    statuses = sorted((member.name, _of_status(member)) for member in members if member.exists())
    return hashed(repr([_of_listing(path), statuses]))[:16]


def _of_link(path: Path) -> str:
    """Targets are taken relative to the link, so that a colleague's copy has the same ones."""
    final_target = os.path.realpath(path)
    if final_target == os.path.abspath(path):
        return "no link"
    first_target = os.readlink(path) if path.is_symlink() else None
    return hashed(repr([first_target, os.path.relpath(final_target, path.parent)]))[:16]


def _of_status(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} bytes at {status.st_mtime_ns}"


_OF_PATH: dict[InputKind, Callable[[Path], str]] = {
    InputKind.FILE: _of_file,
    InputKind.TREE: _of_tree,
    InputKind.LISTING: _of_listing,
    InputKind.ENTRIES: _of_entries,
    InputKind.LINK: _of_link,
    InputKind.EXISTENCE: _of_existence,
    InputKind.STATUS: _of_status,
}
