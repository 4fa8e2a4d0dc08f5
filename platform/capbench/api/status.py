"""How a capbench program ends: a message in place of a traceback, and the exit status."""

import gc
import io
import os
import signal
import stat
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TextIO

from capbench.compiling.watchdog import WATCHDOG
from capbench.errors import CapbenchError, InputError
from capbench_tracking.credentials import redacted

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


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


def _outliving_its_reader(stream: TextIO) -> TextIO:
    """Return a stream to the same place, with which a command goes on if nobody reads it."""
    mode = os.fstat(stream.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return stream
    stream.flush()
    pipe = _Pipe(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(pipe), stream.encoding, line_buffering=True)


def _fail(error: BaseException, status: int) -> NoReturn:
    print(f"error: {redacted(str(error))}", file=sys.stderr)
    sys.exit(status)


def exit_with_status(program: Callable[[], object]) -> None:
    """2 for bad input, 1 if it could not finish, 130 after Ctrl-C and 143 after SIGTERM."""
    terminated = False

    def interrupt(number: int, frame: object) -> None:
        nonlocal terminated
        terminated = number != signal.SIGINT
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, interrupt)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed; in this order, each gets its own number back
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
    sys.stdout = _outliving_its_reader(sys.stdout)
    sys.stderr = _outliving_its_reader(sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
    gc.set_threshold(100_000)  # collecting is a third of the time that MLflow takes to import
    try:
        try:
            with WATCHDOG.on_duty():
                program()
        finally:
            sys.stdout.flush()  # here, where a full disk gives no traceback
    except InputError as error:
        _fail(error, 2)
    except (CapbenchError, OSError) as error:
        _fail(error, 1)
    except (KeyboardInterrupt, SystemExit) as stop:
        status = getattr(stop, "code", 130)
        sys.exit(143 if terminated and status == 130 else status)
    finally:
        gc.freeze()  # Skip the final collection: it dominates the time to exit.
