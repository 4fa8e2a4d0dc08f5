"""The command line, called in this process, and its tables as records."""

import gc
import json
import os
import signal
import sys
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import metadata
from tempfile import TemporaryFile
from unittest import mock

from commands import Done

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_EMPTY = ("has no results", "you have forgotten every row")
_ROW_COLUMNS = ("scenario", "setting", "setting_id", "policy", "version", "inputs", "owner")


def call(store, owner, *arguments):
    """Run a command on a store as an owner."""
    os.environ["CAPBENCH_OWNER"] = owner
    words = ["capbench", *map(str, arguments), "--tracking-uri", str(store)]
    with TemporaryFile("w+", encoding="utf-8") as out, TemporaryFile("w+", encoding="utf-8") as err:
        with mock.patch.object(sys, "argv", words), redirect_stdout(out), redirect_stderr(err):
            status = _status_of_program()
        out.seek(0)
        err.seek(0)
        return Done(status, out.read(), err.read())


def _status_of_program():
    """Call the program, and undo what it does to a process that it takes for its own."""
    (script,) = metadata.distribution("capbench").entry_points.select(group="console_scripts")
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        script.load()()
    except SystemExit as stop:
        return stop.code or 0
    finally:
        gc.unfreeze()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return 0


def table(store, owner, *arguments):
    """Return the records that `export` or `leaderboard` prints, or none if it has no rows."""
    done = call(store, owner, *arguments, "--format", "json")
    if done.status == 2 and any(words in done.err for words in _EMPTY):
        return []
    assert done.status == 0, (arguments, done)
    return json.loads(done.out)


@dataclass(frozen=True)
class Trial:
    seed: int
    value: float
    best_value: float
    regret: float
    metric: float | None


@dataclass(frozen=True)
class Row:
    scenario: str
    label: str
    owner: str
    outdated: bool
    trials: list[Trial]


def rows(store, owner, *flags):
    """Return the rows of an owner's boards that have any trials."""
    records_by_row = defaultdict(list)
    for record in table(store, owner, "export", *flags):
        assert record["status"] == "ok", record
        records_by_row[tuple(map(record.get, _ROW_COLUMNS))].append(record)
    return [_row(records) for records in records_by_row.values()]


def _row(records):
    columns = ("seed", "value", "best_value", "regret", "metrics.metric")
    trials = [Trial(*map(record.get, columns)) for record in records]
    first = records[0]
    return Row(first["scenario"], first["policy"], first["owner"], first["outdated"], trials)
