"""Standard streams with which a command goes on, even if they are closed or nobody reads them."""

import io
import os
import stat
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def make_streams_robust() -> None:
    """Keep a closed stream, a broken pipe or a character that cannot be encoded from raising."""
    _open_closed_streams()
    sys.stdout = _outliving_its_reader(sys.stdout)
    sys.stderr = _outliving_its_reader(sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]


def _open_closed_streams() -> None:
    """Point each stream that was closed when the program started at the null device."""
    # A new file gets the lowest free descriptor. So in this order, each gets its usual one back.
    modes = {"stdin": "r", "stdout": "w", "stderr": "w"}
    for name, mode in modes.items():
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (it is to stay open)


def _outliving_its_reader(stream: TextIO) -> TextIO:
    """Return a stream to the same place, with which a command goes on if nobody reads it."""
    mode = os.fstat(stream.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return stream
    stream.flush()
    pipe = _Pipe(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(pipe), stream.encoding, line_buffering=True)


class _Pipe(io.FileIO):
    """The writing end of a pipe. Once its reader has gone, as `head` does, it discards the rest."""

    def write(self, content: "ReadableBuffer") -> int:
        try:
            return super().write(content)
        except (BrokenPipeError, ConnectionResetError):
            # The descriptor itself is replaced, for the sake of all else that writes to it.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())
            return super().write(content)
