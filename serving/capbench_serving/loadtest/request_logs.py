"""Logs with a row for each request, JMeter's among them, as steady windows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from capbench_serving.arrays import Bools, Floats
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.windows import LogFormat, Window
from capbench_serving.tables.cells import decimal_mark
from capbench_serving.tables.table import Table
from capbench_serving.tables.times import TimeUnit, durations, instants

_LEAST_REQUESTS = 40  # in a window
_LEAST_LATENCIES = 4  # that a window lasts
_MOST_WINDOWS = 400
_STEADY_RATIO = 1.15  # The most that the load may differ between the quarters of a window.
_NO_ERROR = r"(?i)|-|null|none|ok|success(ful)?|[23]\d\d(\.0| .*)?"


class _Requests(NamedTuple):
    """The requests in the order of the log. Times are in seconds."""

    starts: Floats
    durations: Floats
    has_failed: Bools


def _requests_in(table: Table, choices: Choices) -> _Requests:
    """Read the columns that the flags name, or else JMeter's."""
    start_column = choices.start_column or "timeStamp"
    duration_column = choices.duration_column or "elapsed"
    unit = choices.time_unit if choices.duration_column else TimeUnit.MILLISECONDS
    mark = choices.decimal_mark or decimal_mark(table, [duration_column])
    seconds = durations(table, duration_column, mark, unit).to_numpy()
    table.refuse(duration_column, seconds < 0, "{} is negative")
    starts = instants(table, start_column, choices.decimal_mark, unit).to_numpy()
    tick = np.diff(np.unique(starts)).min(initial=np.inf)
    if tick > 1.01 * max(np.median(seconds), 1e-3):
        cause = "times such as {} are coarser than a request lasts, so they cannot show the load"
        table.refuse(start_column, np.full(len(starts), True), cause)
    return _Requests(starts, seconds, _failures(table, choices.error_column or "success"))


def _failures(table: Table, column: str) -> Bools:
    """Read a column of statuses or errors. If it holds truths, its name says which is failure."""
    if not table.has(column):
        return np.zeros(len(table.cells), bool)
    true_is_success = re.search("(?i)success|ok", column)
    success_truths = "true|yes|1" if true_is_success else "false|no|0"
    has_succeeded = table.text(column).str.fullmatch(f"{_NO_ERROR}|{success_truths}")
    has_failed: Bools = ~has_succeeded.to_numpy(bool)
    if has_failed.all():
        table.refuse(column, has_failed, "every request would have failed, as by {}")
    return has_failed


class _LoadOverTime:
    """The requests in flight at any time, from their sorted starts and their sorted ends."""

    def __init__(self, starts: Floats, ends: Floats) -> None:
        self._events = np.sort(np.concatenate([starts, ends]))
        started = np.searchsorted(starts, self._events, "right")
        ended = np.searchsorted(ends, self._events, "right")
        in_flight = started - ended
        areas = in_flight[:-1] * np.diff(self._events)
        self._area_until_event = np.append(0, np.cumsum(areas))

    def area_by_quarter(self, start: float, end: float) -> Floats:
        """Return the integral of the requests in flight over each quarter of a stretch of time."""
        edges = np.linspace(start, end, 5)
        areas: Floats = np.diff(np.interp(edges, self._events, self._area_until_event))
        return areas


def _window_bounds(starts: Floats, ends: Floats) -> Iterator[tuple[int, int]]:
    """Yield pairs of positions in `ends`. A window lasts from the first end to the second.

    While as many requests end as are in flight, one latency passes.
    """
    first = 0
    while True:
        in_flight = int(np.searchsorted(starts, ends[first], "right")) - first
        length = max(_LEAST_REQUESTS, _LEAST_LATENCIES * in_flight, len(ends) // _MOST_WINDOWS)
        last = first + length
        if last >= len(ends):
            return
        yield first, last
        first = last


def _windows_of(table: Table, choices: Choices) -> Iterator[Window]:
    """Yield the windows in which the load is steady. A request counts where it ends."""
    requests = _requests_in(table, choices)
    end_of_row = requests.starts + requests.durations
    rows_by_end = np.argsort(end_of_row)
    starts = np.sort(requests.starts)
    ends = end_of_row[rows_by_end]
    load = _LoadOverTime(starts, ends)
    for first, last in _window_bounds(starts, ends):
        quarters = load.area_by_quarter(ends[first], ends[last])
        if not 0 < quarters.max() <= _STEADY_RATIO * quarters.min():
            continue
        seconds = ends[last] - ends[first]
        rows = rows_by_end[first + 1 : last + 1]
        latencies = requests.durations[rows][~requests.has_failed[rows]]  # of the successes
        figures = {
            "in flight": quarters.sum() / seconds,
            "successes a second": len(latencies) / seconds,
            "share failed": 1 - len(latencies) / len(rows),
            "p99 latency (ms)": 1000 * np.quantile(latencies, 0.99) if len(latencies) else np.nan,
        }
        yield Window(rows[0], figures)


def _whole_jmeter_samples(table: Table, choices: Choices) -> Table:
    """Drop the parts of a sample, such as its redirects, and the sums over transactions."""
    labels = table.text("label")
    # The parts of the sample `Home` are labelled `Home-0`, `Home-1` and so on.
    parents = labels.str.extract(r"(.*)-\d+$")[0].fillna("")
    is_part = parents.isin(labels) & (parents + "-0").isin(labels)
    messages = table.text("responseMessage") if table.has("responseMessage") else labels
    is_transaction = messages.str.startswith("Number of samples in transaction")
    return table.rows(~is_part & ~is_transaction)


REQUEST_LOG = LogFormat(
    windows_of=_windows_of,
    requirement="load steady for 40 requests and four latencies",
    has_row_per_request=True,
)
JMETER_LOG = REQUEST_LOG._replace(useful_rows=_whole_jmeter_samples)
