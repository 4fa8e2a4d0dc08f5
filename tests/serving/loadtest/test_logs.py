"""Logs with a row for each second or each request, cut into steady windows."""

import re
from statistics import fmean
from typing import NamedTuple

import pytest

from capbench import InputError
from capbench_serving.tables.times import TimeUnit
from commands import write
from load_tests import read_files, rewards

LOCUST_HEADER = (
    "Timestamp,User Count,Name,Requests/s,99%,"
    "Total Request Count,Total Failure Count,Total Average Response Time"
)


class LocustStep(NamedTuple):
    users: int
    seconds: int
    requests_a_second: int = 0
    failures_a_second: int = 0


def locust_history(*steps):
    """Write the history of some steps, in which every request takes 50 ms."""
    lines = [LOCUST_HEADER]
    time = 1700000000
    requests = 0
    failures = 0
    for step in steps:
        for _ in range(step.seconds):
            time += 1
            requests += step.requests_a_second
            failures += step.failures_a_second
            lines.append(f"{time},{step.users},Aggregated,1.5,N/A,{requests},{failures},50")
    return write("a.csv", "\n".join(lines))


def test_locusts_steps_come_from_its_totals_and_share_no_second():
    path = locust_history(
        LocustStep(users=0, seconds=1),
        LocustStep(users=5, seconds=2, requests_a_second=9),
        LocustStep(users=10, seconds=12, requests_a_second=40),
        LocustStep(users=20, seconds=34, requests_a_second=100, failures_a_second=21),
        LocustStep(users=0, seconds=9),
    )
    test = read_files(path, latency_target=60)
    assert rewards(test) == {"a": {10: [40], 20: [79] * 3}}
    assert test.arms["a"].latencies[10] == [50]
    assert test.arms["a"].errors[20] == [0.21] * 3
    assert rewards(read_files(path, for_proxy=True)) == {"a": {2: [40], 5: [79] * 3}}


def test_locust_needs_a_step_with_users():
    with pytest.raises(InputError, match="Locust shows no number of users above 0"):
        read_files(locust_history(LocustStep(users=0, seconds=30)))


class Request(NamedTuple):
    start: float
    seconds: float
    has_failed: bool


def minute_of_requests(start, users, seconds, has_failures):
    """Each user sends one request after another. With failures, every tenth fails."""
    requests = []
    for user in range(users):
        for number in range(round(60 / seconds)):
            has_failed = has_failures and number % 10 == 0
            requests.append(Request(start + (number + user / users) * seconds, seconds, has_failed))
    return sorted(requests)


REQUESTS = [
    *minute_of_requests(start=0, users=2, seconds=0.1, has_failures=False),
    *minute_of_requests(start=60, users=8, seconds=0.2, has_failures=True),
]
SUCCESSES_A_SECOND = {2: 20, 8: 36}


def rounded_means(points):
    return {round(load, 1): round(fmean(values)) for load, values in points.items()}


def test_jmeter_counts_neither_failures_nor_the_parts_of_a_sample():
    lines = ["timeStamp,elapsed,label,success"]
    for request in REQUESTS:
        stamp = 1700000000000 + round(1000 * request.start)
        success = "false" if request.has_failed else "true"
        for label in ("Home", "Home-0"):
            lines.append(f"{stamp},{1000 * request.seconds:.0f},{label},{success}")
    measured = read_files(write("a.jtl", "\n".join(lines))).arms["a"]
    assert rounded_means(measured.rewards) == SUCCESSES_A_SECOND
    assert rounded_means(measured.latencies) == {2: 100, 8: 200}


@pytest.mark.parametrize(
    "time_text",
    [
        lambda start: f"{start:.3f}".replace(".", ","),
        lambda start: f"{1.7e9 + start:.3f}".replace(".", ","),
        lambda start: f"2025-03-01T10:{start // 60:02.0f}:{start % 60:06.3f}+01:00",
        lambda start: f"01/03/2025 10:{start // 60:02.0f}:{start % 60:06.3f}",
    ],
)
def test_any_table_of_starts_and_durations(time_text):
    lines = ["began;took (ms);status"]
    for request in REQUESTS:
        status = 503 if request.has_failed else 200
        lines.append(f"{time_text(request.start)};{1000 * request.seconds:.0f};{status}")
    test = read_files(
        write("a.csv", "\n".join(lines)),
        start_column="began",
        duration_column="took (ms)",
        error_column="status",
        time_unit=TimeUnit.SECONDS,
    )
    assert rounded_means(test.arms["a"].rewards) == SUCCESSES_A_SECOND


@pytest.mark.parametrize(
    ("column", "success", "failure"),
    [
        ("status", "success", "timeout"),
        ("status", "200 OK", "503 Busy"),
        ("success", "true", "false"),
    ],
)
def test_a_logs_failures_in_any_words(column, success, failure):
    lines = [f"start_s,took_s,{column}"]
    for request in REQUESTS:
        lines.append(
            f"{request.start},{request.seconds},{failure if request.has_failed else success}"
        )
    text = "\n".join(lines)
    columns = {"start_column": "start_s", "duration_column": "took_s", "error_column": column}
    test = read_files(write("a.csv", text), **columns)
    assert rounded_means(test.arms["a"].rewards) == SUCCESSES_A_SECOND

    in_unknown_words = re.sub(f"(?m),{success}$", ",done", text)
    with pytest.raises(InputError, match="every request would have failed, as by 'done'"):
        read_files(write("a.csv", in_unknown_words), **columns)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            [f"{int(request.start)},{request.seconds}" for request in REQUESTS],
            "coarser than a request lasts",
        ),
        ([f"{number / 100},{5 + number / 10}" for number in range(300)], "no load steady"),
    ],
)
def test_a_log_that_cannot_show_the_load_is_refused(lines, cause):
    path = write("a.csv", "\n".join(["start_s,took_s", *lines]))
    with pytest.raises(InputError, match=cause):
        read_files(path, start_column="start_s", duration_column="took_s")
