"""Logs with a row for each request or each second, as tables with a row for each steady window."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from capbench_serving.arrays import Floats
from capbench_serving.loadtest.choices import Choices
from capbench_serving.tables.cells import decimal_mark, instants, numbers, seconds
from capbench_serving.tables.table import Table, key

Windows = Iterator[tuple[int, dict[str, Any]]]
"""Each window's first row, by its place in the log, and its figures."""

_SETTLING, _WINDOW = 3, 10  # seconds. Locust's workers report every three
_LEAST_REQUESTS, _MOST_WINDOWS = 40, 400  # in a log of requests
_STEADY = 1.15  # the most that the load may differ between the quarters of a window
_NO_ERROR = r"(?i)|-|null|none|ok|success(ful)?|[23]\d\d(\.0| .*)?"
_COARSE = "times such as {} are coarser than a request lasts, so they cannot show the load"


def locust_rows(table: Table, choices: Choices) -> Table:
    """Its totals, unless the user picks by name. Only a full history has recent percentiles."""
    is_total = table.text("Name") == "Aggregated"
    cells = table.cells.assign(**{"is recent": float(not is_total.all())})
    is_picked = "name" in map(key, choices.filters)
    return replace(table, cells=cells).rows(is_total | is_picked)


def locust(table: Table, choices: Choices) -> Windows:
    """From its running totals. Its own rates are means over ten seconds that lag by two."""
    names = ["Timestamp", "User Count", "Total Request Count", "Total Failure Count"]
    names.append("Total Average Response Time")
    mark = choices.mark or decimal_mark(table, names)
    time, users, done, failed, mean = (numbers(table, name, mark).to_numpy() for name in names)
    recent = numbers(table, "99%", mark, False).where(table.cells["is recent"] > 0).to_numpy()
    totals = np.column_stack([time, done, failed, done * mean])
    edges = np.flatnonzero((np.diff(users) != 0) | (np.diff(done) < 0)) + 1
    for step in np.split(np.arange(len(time)), edges):
        step = step[time[step] >= time[step[0]] + _SETTLING]
        span = time[step[-1]] - time[step[0]] if len(step) else 0
        if span < _SETTLING or not users[step[0]]:
            continue
        for rows in np.array_split(step[1:], max(1, min(span // _WINDOW, len(step) - 1))):
            lasted, count, failures, busy = totals[rows[-1]] - totals[rows[0] - 1]
            figures = {
                "Requests/s": (count - failures) / lasted,
                "share failed": failures / max(count, 1),
                "in flight": busy / lasted / 1000,
                "99%": recent[rows[-1]],
                "mean response time": busy / count if count else np.nan,
            }
            yield rows[0], figures


def jmeter_rows(table: Table, choices: Choices) -> Table:
    """Less the parts of a sample, such as its redirects, and the sums over transactions."""
    label = table.text("label")
    stem = label.str.extract(r"(.*)-\d+$")[0].fillna("")
    is_part = stem.isin(label) & (stem + "-0").isin(label)  # parts are numbered from 0
    said = table.text("responseMessage") if table.has("responseMessage") else label
    return table.rows(~is_part & ~said.str.startswith("Number of samples in transaction"))


def _failed(table: Table, name: str) -> np.ndarray[Any, Any]:
    """By a column of statuses, of errors, or of truths that its name gives a meaning."""
    if not table.has(name):
        return np.zeros(len(table.cells), bool)
    fine = "true|yes|1" if re.search("(?i)success|ok", name) else "false|no|0"
    failed = ~table.text(name).str.fullmatch(f"{_NO_ERROR}|{fine}").to_numpy(bool)
    table.refuse(name, failed & failed.all(), "every request would have failed, as by {}")
    return np.asarray(failed)


def _times(table: Table, choices: Choices) -> tuple[Floats, Floats]:
    """When each request started and how long it took, in seconds. The defaults are JMeter's."""
    start_column = choices.start_column or "timeStamp"
    duration_column = choices.duration_column or "elapsed"
    unit = choices.time_unit if choices.duration_column else "ms"
    mark = choices.mark or decimal_mark(table, [duration_column])
    took = seconds(table, duration_column, mark, unit).to_numpy()
    table.refuse(duration_column, took < 0, "{} is negative")
    start = instants(table, start_column, choices.mark, unit).to_numpy()
    tick = np.diff(np.unique(start)).min(initial=np.inf)
    if tick > 1.01 * max(np.median(took), 1e-3):
        table.refuse(start_column, np.full(len(start), True), _COARSE)
    return start, took


def requests(table: Table, choices: Choices) -> Windows:
    """A window is at least four latencies long. One in which the load moves is left out."""
    start, took = _times(table, choices)
    failed = _failed(table, choices.error_column or "success")
    by_end = np.argsort(start + took)
    starts, ends = np.sort(start), (start + took)[by_end]
    events = np.sort(np.r_[starts, ends])
    level = np.searchsorted(starts, events, "right") - np.searchsorted(ends, events, "right")
    area = np.r_[0, np.cumsum(level[:-1] * np.diff(events))]  # under the requests in flight
    first = 0  # a window lies between the ends of two requests
    while True:
        in_flight = np.searchsorted(starts, ends[first], "right") - first
        last = first + max(_LEAST_REQUESTS, 4 * int(in_flight), len(ends) // _MOST_WINDOWS)
        if last >= len(ends):
            return
        lasted = ends[last] - ends[first]
        rows = by_end[first + 1 : last + 1]
        quarters = np.diff(np.interp(np.linspace(ends[first], ends[last], 5), events, area))
        if 0 < quarters.max() <= _STEADY * quarters.min():
            good = took[rows][~failed[rows]]
            figures = {
                "in flight": quarters.sum() / lasted,
                "successes a second": len(good) / lasted,
                "share failed": 1 - len(good) / len(rows),
                "p99 latency (ms)": 1000 * np.quantile(good, 0.99) if len(good) else np.nan,
            }
            yield rows[0], figures
        first = last
