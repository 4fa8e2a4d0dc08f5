"""Unpacking the code and the data that come with a batch.

This module travels alone, to Ray's workers and with a job, and so imports only the standard
library. It must run on any Python that a cluster's head may have.
"""

import hashlib
import io
import os
import tempfile
import zipfile
from pathlib import Path


def unpack(archive: bytes) -> str:
    """Unpack a zip file of the submitter's code or data, and return the folder that holds it.

    The folder is named for the content, so all processes of a machine share it. An empty archive
    gives an empty text.
    """
    if not archive:
        return ""
    folder_name = hashlib.sha256(archive).hexdigest()[:24]
    with zipfile.ZipFile(io.BytesIO(archive)) as zip_file:
        folder = os.path.join(_cache_folder(), "code", folder_name)
        try:
            _extract(zip_file, folder)
        except OSError:  # The cache is full, or may not be written.
            folder = os.path.join(tempfile.mkdtemp(prefix="capbench-"), folder_name)
            _extract(zip_file, folder)
    return folder


def _cache_folder() -> str:
    users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("CAPBENCH_CACHE") or os.path.join(users_cache, "capbench")


def _extract(zip_file: zipfile.ZipFile, folder: str) -> None:
    """Write each file that is missing or differs, as after a power cut or a plugin's writing."""
    for member in zip_file.infolist():
        path = Path(folder, member.filename)
        if member.is_dir():
            path.mkdir(parents=True, exist_ok=True)
            continue
        content = zip_file.read(member)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and path.read_bytes() == content:
            continue
        # We cannot use `draft_of` for this, since the node may lack capbench.
        draft = path.with_name(f".{os.urandom(6).hex()}")
        draft.write_bytes(content)
        draft.replace(path)
