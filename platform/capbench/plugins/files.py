"""The files that a plugin's parameters name. They are part of its version, and travel with it."""

import hashlib
import io
import os
import time
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from capbench.common import limits
from capbench.errors import CapbenchError, InputError
from capbench.plugins.versions.members import members

_SETTLING_SECONDS = 2  # the coarsest clock of a common file system
_KNOWN_DIGESTS: dict[tuple[int, ...], bytes] = {}  # by all that the system says of a file


@dataclass(frozen=True)
class DataFile:
    """A file or a folder as it was when it was hashed. It is `shipped` unless it is too large."""

    path: Path
    digest: str
    shipped: bool

    def here(self, unpacked: str) -> Path:
        """Return where this process finds that content.

        The original is preferred, since a plugin may look for files beside it. Otherwise it is the
        copy in `unpacked`, the folder into which the plugin's archive was unpacked.
        """
        if self.path.exists() and digest_now(self.path) == self.digest:
            return self.path
        if self.shipped:
            return self.copy_in(unpacked)
        raise CapbenchError(
            f"{self.path} is too large to ship, and here it is missing or differs from "
            "the one that the run began with"
        )

    def copy_in(self, unpacked: str) -> Path:
        """Return the path of its copy in an unpacked archive."""
        return Path(unpacked, self.digest, self.path.name)


@dataclass(frozen=True)
class Data:
    """A plugin's files by the path that was typed, and a zip archive of those that are shipped."""

    files: Mapping[str, DataFile] = field(default_factory=dict)
    archive: bytes = b""


def data_of(typed_paths: Iterable[Path], folders: Sequence[Path]) -> Data:
    """Hash some files and folders, and pack as many as fit. `folders` has the relative ones."""
    files = {}
    bytes_left = limits.SHIPPED_BYTES
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for typed in typed_paths:
            path = _find(typed, folders)
            try:
                size = sum(file.stat().st_size for _, file in members(path))
                fits = size <= bytes_left
                digest = _pack(path, archive) if fits else digest_now(path)
            except OSError as error:
                raise InputError(f"{typed}: cannot be read: {error.strerror}") from None
            files[str(typed)] = DataFile(path, digest, shipped=fits)
            if fits:
                bytes_left -= size
    return Data(files, content.getvalue() if archive.filelist else b"")


def _find(typed: Path, folders: Sequence[Path]) -> Path:
    """Return the absolute path of a file or a folder, from the first of `folders` that has it."""
    candidates = [folder / typed.expanduser() for folder in folders]
    existing = [candidate for candidate in candidates if candidate.exists()]
    path = Path(os.path.abspath((existing or candidates)[0]))
    if not (path.is_file() or path.is_dir()):
        raise InputError(
            f"there is no file or folder {typed}. For a path that the plugin writes to, "
            "or that only the nodes have, annotate the parameter as str"
        )
    return path


def _pack(path: Path, archive: zipfile.ZipFile) -> str:
    """Add a file or a folder to an archive, under its hash, and return that hash.

    Each file is read once, so that what travels is what was hashed.
    """
    contents = {name: file.read_bytes() for name, file in members(path)}
    digest = _combined({name: hashlib.sha256(data).digest() for name, data in contents.items()})
    if not contents:
        contents = {f"{path.name}/": b""}  # This is how a zip archive holds an empty folder.
    for name, data in contents.items():
        if f"{digest}/{name}" not in archive.NameToInfo:
            archive.writestr(zipfile.ZipInfo(f"{digest}/{name}"), data)
    return digest


def digest_now(path: Path) -> str:
    """Return the hash of a file's or a folder's present content."""
    return _combined({name: _file_digest(file) for name, file in members(path)})


def _combined(digests_by_name: Mapping[str, bytes]) -> str:
    return hashlib.sha256(repr(sorted(digests_by_name.items())).encode()).hexdigest()[:16]


def _file_digest(file: Path) -> bytes:
    """Hash a file, unless it was hashed before and certainly has not changed since.

    That goes by the time of its last change of status, which no program can set. The time is too
    coarse to tell two changes in quick succession, so the hash of a fresh file is not kept.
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
