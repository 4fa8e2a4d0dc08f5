"""What a user sees on standard error while a run goes on."""

import re
import sys
import time
from collections import Counter
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

from capbench_tracking.credentials import redacted
from capbench_tracking.formats.sheets import printable

_LINE_SECONDS = 15  # between progress lines where there is no terminal
_FRAME_SECONDS = 0.1
_MOST_ERRORS = 10  # shown for one policy
_NUMBER = re.compile(r"-?\d[\d.e+-]*")


def _left(seconds: float) -> str:
    years = seconds / (365 * 86_400)
    return f"{years:,.0f} years left" if years > 2 else f"{timedelta(seconds=round(seconds))} left"


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Reporter:
    """A progress bar in a terminal, a line now and then elsewhere, and each distinct error once."""

    def __init__(self) -> None:
        self._console = Console(
            file=sys.stderr, highlight=False, soft_wrap=True, force_jupyter=False
        )
        # Rich's own bar would need widgets there, so a notebook gets a line that is written over.
        self._in_notebook, self._line = in_notebook(), ""
        self._may_draw = self._console.is_terminal and not self._in_notebook
        self._bar: Progress | None = None
        self._said: dict[str, float] = {}
        self._errors: set[tuple[str, str]] = set()
        self._shown: Counter[str] = Counter()

    def _overwrite(self, line: str) -> None:
        if line or self._line:
            print(f"\r{line:{len(self._line)}}\r{line}", end="", file=sys.stderr, flush=True)
        self._line = line

    def say(self, text: str, style: str = "") -> None:
        self._overwrite("")
        self._console.print(Text(printable(redacted(text)), style))

    def warn(self, text: str) -> None:
        """Say something, unless it was said in the last minute."""
        if time.monotonic() - self._said.get(text, -60) >= 60:
            self._said[text] = time.monotonic()
            self.say(text, "yellow")

    def printed(self, text: str) -> None:
        """Pass on what a policy printed."""
        if text:
            self._overwrite("")
            self._console.print(Text.from_ansi(redacted(text).removesuffix("\n")))

    def failure(self, label: str, where: str, error: str) -> None:
        """Errors that differ only in their numbers are the same error."""
        first, *rest = error.splitlines()
        frames = [line for line in rest if line.startswith("  File")]
        key = (label, _NUMBER.sub("#", first.partition("[")[0]) + "".join(frames[-1:]))
        if key in self._errors or self._shown[label] > _MOST_ERRORS:
            return
        self._errors.add(key)
        self._shown[label] += 1
        if self._shown[label] > _MOST_ERRORS:
            self.say(f"{label} has more errors; `capbench export` lists them all.", "red")
            return
        self.say(f"{label} failed on {where}, {first}", "red")
        if rest:
            self.say("\n".join(rest))

    def begin(self, what: str, total: int) -> None:
        """Start counting something."""
        self.end()
        self._what, self._total, self._done = what, total, 0
        self._began = self._last_line = time.monotonic()
        if self._may_draw:
            columns = (TextColumn(what), BarColumn(), MofNCompleteColumn())
            left = TextColumn("{task.fields[left]}", markup=False)
            # Drawn only when there is news: a thread that redraws would talk over a debugger.
            self._bar = Progress(
                *columns, left, console=self._console, transient=True, auto_refresh=False
            )
            self._task = self._bar.add_task(what, total=total, left="starting")
            self._bar.start()

    def advance(self, count: int, seconds_left: float | None = None) -> None:
        """Count more. Without an estimate, all are taken to last equally long."""
        self._done += count
        now = time.monotonic()
        if seconds_left is None and self._done > self._total / 20:  # before, it is all start-up
            seconds_left = (now - self._began) * (self._total / self._done - 1)
        self._show("starting" if seconds_left is None else _left(seconds_left), now)

    def long_trial(self, where: str, seconds_left: float | None) -> None:
        """Say how far one trial is, while no batch comes back."""
        left = "standing still" if seconds_left is None else _left(seconds_left)
        self._show(f"{printable(where)}, {left}", time.monotonic())

    def _show(self, left: str, now: float) -> None:
        if self._bar is not None:
            redraw = now - self._last_line >= _FRAME_SECONDS or self._done == self._total
            self._last_line = now if redraw else self._last_line
            self._bar.update(self._task, completed=self._done, left=left, refresh=redraw)
        elif self._in_notebook:
            if now - self._last_line >= _FRAME_SECONDS or not self._line:
                self._last_line = now
                self._overwrite(f"{self._what} {self._done:,}/{self._total:,}, {left}")
        elif now - self._last_line >= _LINE_SECONDS:
            self._last_line = now
            self.say(f"{self._what} {self._done:,}/{self._total:,}, {left}")

    def end(self) -> None:
        self._overwrite("")
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
