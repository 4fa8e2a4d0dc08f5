"""How a capbench program ends: a message in place of a traceback, and the exit status."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from capbench.errors import CapbenchError, InputError
from capbench_tracking.credentials import redacted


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
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # collecting is a third of the time that MLflow takes to import
    try:
        try:
            program()
        finally:
            sys.stdout.flush()  # here, where a reader that has gone gives no traceback
    except InputError as error:
        _fail(error, 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (CapbenchError, OSError) as error:
        _fail(error, 1)
    except (KeyboardInterrupt, SystemExit) as stop:
        status = getattr(stop, "code", 130)
        sys.exit(143 if terminated and status == 130 else status)
    finally:
        gc.freeze()  # Skip the final collection: it dominates the time to exit.
