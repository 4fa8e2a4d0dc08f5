"""Unpacking the code and the data that come with a batch.

It travels alone, to Ray's workers and with a job, and so imports only the standard library.
"""

import hashlib
import io
import os
import tempfile
import zipfile
from pathlib import Path


def unpack(archive: bytes) -> str:
    """The folder that holds a zip of the submitter's code or data, named for its content."""
    if not archive:
        return ""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.path.join(os.environ.get("CAPBENCH_CACHE") or os.path.join(cache, "capbench"), "code")
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        name = hashlib.sha256(archive).hexdigest()[:24]
        try:
            return _extracted(members, os.path.join(root, name))
        except OSError:
            return _extracted(members, os.path.join(tempfile.mkdtemp(prefix="capbench-"), name))


def _extracted(members: zipfile.ZipFile, folder: str) -> str:
    """Files that are missing or differ, as after a power cut or a plugin's writing, are renewed."""
    for member in members.infolist():
        path, content = Path(folder, member.filename), members.read(member)
        (path if member.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
        if not member.is_dir() and not (path.is_file() and path.read_bytes() == content):
            # Not by `draft_of`: this module travels alone, to nodes that lack capbench.
            draft = path.with_name(f".{os.urandom(6).hex()}")
            draft.write_bytes(content)
            draft.replace(path)
    return folder
