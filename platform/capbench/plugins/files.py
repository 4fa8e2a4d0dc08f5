"""The files that a plugin's parameters name: part of its version, and shipped with it."""

import copy
import hashlib
import io
import os
import time
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

from capbench.common import limits
from capbench.errors import CapbenchError, InputError
from capbench.plugins.versions.members import members

_SETTLING_SECONDS = 2  # the coarsest clock of a common file system
_KNOWN_DIGESTS: dict[tuple[int, ...], bytes] = {}


class NamedFile(str):
    """Text that names a file, given where either text or a path is taken. It stays text."""


def map_items(value: Any, kinds: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with everything of some kinds changed, also within lists, mappings and records."""
    if isinstance(value, kinds):
        return change(value)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_items(item, kinds, change) for item in value)
    if type(value) is dict:
        return {key: map_items(item, kinds, change) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(map_items(item, kinds, change) for item in value))
    if is_record(value) and items_in(vars(value), kinds):
        value = copy.copy(value)
        vars(value).update(map_items(vars(value), kinds, change))
    return value


def items_in(value: Any, kinds: Any) -> list[Any]:
    """Everything of some kinds in a value."""
    found: list[Any] = []
    map_items(value, kinds, lambda item: found.append(item) or item)  # type: ignore[func-returns-value]
    return found


def map_paths(value: Any, change: Callable[[Path], Any]) -> Any:
    """`value` with every path in it changed. Text that names a file stays text."""

    def changed(given: Path | NamedFile) -> Any:
        path = change(Path(given))
        return (
            path
            if isinstance(given, Path)
            else str(given if path == Path(given).absolute() else path)
        )

    return map_items(value, Path | NamedFile, changed)


def is_record(value: Any) -> bool:
    """Whether it is an object of a dataclass or of a pydantic model."""
    declared = is_dataclass(value) or hasattr(value, "__pydantic_fields_set__")
    return declared and not isinstance(value, type) and hasattr(value, "__dict__")


def paths_in(value: Any) -> tuple[Path, ...]:
    """Every path in a value, each once."""
    return tuple(dict.fromkeys(map(Path, items_in(value, Path | NamedFile))))


@dataclass(frozen=True)
class DataFile:
    """A file or a folder as it was hashed."""

    path: Path
    digest: str
    shipped: bool

    def here(self, unpacked: str) -> Path:
        """Where this process finds that content: in its place, among its neighbours, if it can."""
        if self.path.exists() and digest_now(self.path) == self.digest:
            return self.path
        if self.shipped:
            return Path(unpacked, self.digest, self.path.name)
        raise CapbenchError(
            f"{self.path} is too large to ship, and here it is missing or differs from "
            "the one that the run began with"
        )


@dataclass(frozen=True)
class Data:
    """Files by the path that was typed, and a zip of those that travel."""

    files: Mapping[str, DataFile] = field(default_factory=dict)
    archive: bytes = b""


def _combined(digests: Mapping[str, bytes]) -> str:
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:16]


def digest_now(path: Path) -> str:
    """Return the hash of a file's or a folder's content."""
    return _combined({name: _file_digest(file) for name, file in members(path)})


def _file_digest(file: Path) -> bytes:
    """A file is read again unless the system's own time of its last change is old, and the same.

    No program can set that time, but it is too coarse to tell two changes in quick succession.
    """
    status = file.stat()
    state = (status.st_dev, status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size)
    if state in _KNOWN_DIGESTS:
        return _KNOWN_DIGESTS[state]
    is_settled = time.time() - status.st_ctime > _SETTLING_SECONDS
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").digest()
    if is_settled:
        _KNOWN_DIGESTS[state] = digest
    return digest


def data_of(paths: tuple[Path, ...], folders: list[Path]) -> Data:
    """Read some paths. A relative one is looked for in `folders`."""
    files, content, room = {}, io.BytesIO(), limits.SHIPPED_BYTES
    with zipfile.ZipFile(content, "w") as archive:
        for typed in paths:
            places = [base / typed.expanduser() for base in folders]
            path = Path(os.path.abspath(next((p for p in places if p.exists()), places[0])))
            if not (path.is_file() or path.is_dir()):
                raise InputError(
                    f"there is no file or folder {typed}. For a path that the plugin writes to, "
                    "or that only the nodes have, annotate the parameter as str"
                )
            try:
                size = sum(file.stat().st_size for _, file in members(path))
                digest = _pack(path, archive) if size <= room else digest_now(path)
            except OSError as error:
                raise InputError(f"{typed}: cannot be read: {error.strerror}") from None
            files[str(typed)] = DataFile(path, digest, shipped=size <= room)
            room -= size if size <= room else 0
    return Data(files, content.getvalue() if archive.filelist else b"")


def _pack(path: Path, archive: zipfile.ZipFile) -> str:
    """Each file is read once, so that what travels is what was hashed."""
    contents = {name: file.read_bytes() for name, file in members(path)}
    digest = _combined({name: hashlib.sha256(data).digest() for name, data in contents.items()})
    for name, data in (contents or {f"{path.name}/": b""}).items():
        if f"{digest}/{name}" not in archive.NameToInfo:
            archive.writestr(zipfile.ZipInfo(f"{digest}/{name}"), data)
    return digest
