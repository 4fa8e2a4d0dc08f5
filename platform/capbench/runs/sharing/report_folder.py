"""Putting a report in the place of an earlier one, and leaving the user's own files alone."""

import hashlib
import itertools
import json
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from capbench.errors import InputError
from capbench.plugins.versions.members import REPORT_LIST
from capbench.runs.sharing.bundle import FOLDER, write_bundle
from capbench_tracking.boards.board import Board
from capbench_tracking.credentials import line_with_token
from capbench_tracking.pages.anonymous import Disguise
from capbench_tracking.pages.report import PAGE, write_report

_SEARCHED_BYTES = 2**20  # a larger file is data, and not somebody's settings


def _files(folder: Path, below: str = ".") -> list[str]:
    paths = (path for path in (folder / below).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:32]


def _earlier(folder: Path) -> set[str]:
    """The files that an earlier report wrote, and that nobody has changed since."""
    try:
        listed = dict(json.loads((folder / REPORT_LIST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    inside = (name for name in listed if (folder / name).resolve().is_relative_to(folder.resolve()))
    return {n for n in inside if (folder / n).is_file() and _digest(folder / n) in listed[n]}


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Let Ctrl-C and its like wait until the block is done."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _swap(draft: Path, folder: Path) -> None:
    """The old page goes first and the new one comes last, so no page has another's files."""
    old, new = _earlier(folder), {name: [_digest(draft / name)] for name in _files(draft)}
    for name in new.keys() - old:
        if (folder / name).exists() and not (
            (folder / name).is_file() and _digest(folder / name) in new[name]
        ):
            raise InputError(
                f"{folder / name} is not as a report wrote it, and would be lost. Move it, or "
                "choose another -o"
            )
    # If we are killed halfway, the next report must know the files of both.
    both = {name: [_digest(folder / name)] for name in old if (folder / name).is_file()}
    both |= {name: [*both.get(name, ()), *digests] for name, digests in new.items()}
    with _undisturbed():
        (folder / REPORT_LIST).write_text(json.dumps(both))
        for name in sorted(old, key=lambda name: name != PAGE):
            (folder / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it holds something else
                    (folder / parent).rmdir()
        for empty in (path for path in draft.rglob("*") if path.is_dir()):
            (folder / empty.relative_to(draft)).mkdir(parents=True, exist_ok=True)
        for name in sorted(new, key=lambda name: name == PAGE):
            (draft / name).replace(folder / name)
        (folder / REPORT_LIST).write_text(json.dumps(new))


def _revealing(draft: Path, disguise: Disguise) -> Iterator[str]:
    """Sources and data are never altered, so their author must do that and run again."""
    for name in _files(draft, FOLDER):
        with (draft / name).open(encoding="utf-8", errors="replace") as file:
            lines = ((f"{name}:{number}", line) for number, line in enumerate(file, 1))
            for place, text in itertools.chain([(f"the name of {name}", name)], lines):
                if word := disguise.found_in(text):
                    yield f"{place} still holds {word!r}. Change the original, and run again."
                    break


def write(
    boards: Sequence[Board], folder: Path, anonymous: bool
) -> tuple[dict[str, int], list[str]]:
    """Write a report. Gives the size of each file that reproduces it, and warnings."""
    folder.mkdir(parents=True, exist_ok=True)
    disguise = Disguise(boards) if anonymous else None
    with tempfile.TemporaryDirectory(prefix=".capbench-", dir=folder) as scratch:
        draft = Path(scratch)
        lacking = write_bundle(boards, draft, disguise.hidden if disguise else lambda text: text)
        packed = {name: (draft / name).stat().st_size for name in _files(draft, FOLDER)}
        for name in (name for name, size in packed.items() if size <= _SEARCHED_BYTES):
            if line := line_with_token((draft / name).read_text("utf-8", "replace")):
                raise InputError(
                    f"{name}:{line} would hold a token or a password. No report was written"
                )
        warnings = lacking
        if disguise:
            warnings = [*lacking, *_revealing(draft, disguise)]
            boards, lacking = list(map(disguise.board, boards)), disguise.hidden(lacking)
        write_report(boards, draft, lacking, anonymous)
        _swap(draft, folder)
    return packed, warnings
