"""Writing a file so that a kill or a full disk leaves the old one, and never half of the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def draft_of(path: Path, beside: Path | None = None) -> Iterator[Path]:
    """A file to write, which then takes the place of `path`. It lies beside that, by default."""
    draft = (beside or path).with_name(f".draft-{os.urandom(8).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: bytes, beside: Path | None = None) -> None:
    """Write a file through a draft."""
    with draft_of(path, beside) as draft:
        draft.write_bytes(content)
