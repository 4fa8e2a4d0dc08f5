"""Small files in the shapes that load tools write, read without naming a column."""

import json
import re
from pathlib import Path

import pytest

from capbench import InputError
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.measurements import read_load_test
from commands import write


def read(*paths, **choices):
    return read_load_test([*map(Path, paths)], Choices(**choices))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def vllm(users, tps, **more):
    run = {"request_rate": "inf", "max_concurrency": users, "output_throughput": tps}
    return run | {"p99_ttft_ms": 10 * tps} | more


def guidellm(users, tps, model="m", errored=0):
    figures = {"request_concurrency": users, "output_tokens_per_second": tps}
    metrics = {
        name: {"successful": {"mean": v / 2}, "total": {"mean": v}} for name, v in figures.items()
    }
    latency = {"request_latency": {"successful": {"percentiles": {"p99": 10 * tps}}}}
    metrics["request_totals"] = {"successful": 80, "errored": errored, "total": 100}
    rest = {"config": {"backend": {"model": model}}, "requests": {"successful": [{"prompt": "a"}]}}
    return {"metrics": metrics | latency} | rest


def aiperf(users, tps):
    def figures(factor):
        means = {"request_throughput": users * factor, "output_token_throughput": tps * factor}
        latency = {"request_latency": {"unit": "ms", "avg": 1000, "p99": 10 * tps}}
        return {name: {"avg": mean} for name, mean in means.items()} | latency

    phases = [{"name": "warmup", "concurrency": 1}, {"name": "profiling", "concurrency": 99}]
    return figures(1) | {"warmup_metrics": figures(0.1), "input_config": {"phases": phases}}


PAIRS = [(2, 30), (8, 70)]
# 100 requests in 50 s are 2 at a time, if each has 10 tokens that take 0.1 s.
BY_RATE = {"completed": 100, "duration": 50, "total_output_tokens": 1000, "mean_ttft_ms": 100}
FILES = {
    "vLLM": ("a.json", lines(*(vllm(*pair) for pair in PAIRS))),
    "vLLM rates": (
        "a.json",
        lines(
            vllm(None, 30, request_rate=2, mean_tpot_ms=100, **BY_RATE),
            vllm(
                500, 70, request_rate=9, mean_e2el_ms=4000, **BY_RATE
            ),  # a cap that is not reached
        ),
    ),
    "SGLang": (
        "a.jsonl",
        lines(
            *(
                {"request_rate": rate, "max_concurrency": cap, "concurrency": mean}
                | {"output_throughput": tps, "p99_e2e_latency_ms": 10 * tps}
                for rate, cap, mean, tps in [(float("inf"), 2, 2.0, 30), (3.0, None, 8.0, 70)]
            )
        ),
    ),
    "GuideLLM": ("a.json", json.dumps({"benchmarks": [guidellm(*pair) for pair in PAIRS]})),
    "vLLM ramp and trace": (
        "a.json",
        lines(
            vllm(256, 30, request_rate="trace", mean_tpot_ms=100, **BY_RATE),
            vllm(9, 70, ramp_up_strategy="linear", mean_e2el_ms=4000, **BY_RATE),
        ),
    ),
    "AIPerf": ("a.json", lines(*(aiperf(*pair) for pair in PAIRS))),
    "perf_analyzer": (
        "a.csv",
        "Concurrency,Inferences/Second,p50 latency,p99 latency\n8,70,1,700\n2,30,1,300\n",
    ),
    "genai-perf": (
        "a.csv",
        "Config Name,Concurrency,p99 Request Latency (ms),"
        "Avg. Output Token Throughput (tokens/sec)\n"
        "c0,2,300,30\nc1,8,700,70\n\nConfig Name,GPU,W,MJ,%,GB\nc0,gpu0,60,1,20,22\n",
    ),
    "llama.cpp": (
        "a.log",
        "main: n_kv_max = 9\n\n| PP | B | S_TG t/s | T s |\n|---|---|---|---|\n"
        "| 9 | 2 | 30.00 | 300.000 |\n| 9 | 8 | 70.00 | 700.000 |\n\nload time, 4 ms\n",
    ),
    "llama.cpp lines": (
        "a.jsonl",
        lines(*({"pl": n, "speed_tg": s, "t": 10 * s} for n, s in PAIRS)),
    ),
}


@pytest.mark.parametrize("tool", FILES)
def test_a_tools_file_needs_no_column_named(tool):
    test = read(write(*FILES[tool]))
    assert (test.arms, test.latencies) == ({"a": {2: [30], 8: [70]}}, {"a": {2: [300], 8: [700]}})
    assert test.descriptions[0].startswith(f"Read as the output of {tool.split()[0]}")
    assert len(test.warnings) == (tool == "genai-perf")


def locust(*steps):
    """Each step is its users, seconds, and requests and failures a second, of 50 ms each."""
    text = "Timestamp,User Count,Name,Requests/s,99%,Total Request Count,Total Failure Count,"
    text, time, done, failed = text + "Total Average Response Time\n", 1700000000, 0, 0
    for users, seconds, every, failing in steps:
        for _ in range(seconds):
            time, done, failed = time + 1, done + every, failed + failing
            text += f"{time},{users},Aggregated,1.5,N/A,{done},{failed},50\n"
    return write("a.csv", text)


def test_locusts_steps_come_from_its_totals_and_share_no_second():
    path = locust((0, 1, 0, 0), (5, 2, 9, 0), (10, 12, 40, 0), (20, 34, 100, 21), (0, 9, 0, 0))
    test = read(path, latency_target=60)
    assert test.arms == {"a": {10: [40], 20: [79] * 3}}
    assert (test.latencies["a"][10], test.errors["a"][20]) == ([50], [0.21] * 3)
    assert read(path, for_queues=True).arms == {"a": {2: [40], 5: [79] * 3}}
    with pytest.raises(InputError, match="Locust shows no number of users above 0"):
        read(locust((0, 30, 0, 0)))


def log(steps=((2, 0.1), (8, 0.2))):
    """Each step's users send requests that take its seconds, one after another, for a minute."""
    return sorted(
        (60 * step + (n + user / users) * took, took, users == 8 and n % 10 == 0)
        for step, (users, took) in enumerate(steps)
        for user in range(users)
        for n in range(round(60 / took))
    )


def means(points):
    return {round(load, 1): round(sum(own) / len(own)) for load, own in points.items()}


def test_jmeter_counts_neither_failures_nor_the_parts_of_a_sample():
    rows = (
        f"{1700000000000 + round(1000 * start)},{1000 * took:.0f},{label},{str(not failed).lower()}"
        for start, took, failed in log()
        for label in ("Home", "Home-0")
    )
    test = read(write("a.jtl", "\n".join(["timeStamp,elapsed,label,success", *rows])))
    assert means(test.arms["a"]) == {2: 20, 8: 36} and means(test.latencies["a"]) == {
        2: 100,
        8: 200,
    }


@pytest.mark.parametrize(
    "time",
    [
        lambda s: f"{s:.3f}".replace(".", ","),
        lambda s: f"{1.7e9 + s:.3f}".replace(".", ","),
        lambda s: f"2025-03-01T10:{s // 60:02.0f}:{s % 60:06.3f}+01:00",
        lambda s: f"01/03/2025 10:{s // 60:02.0f}:{s % 60:06.3f}",
    ],
)
def test_any_table_of_starts_and_durations(time):
    rows = (
        f"{time(start)};{1000 * took:.0f};{503 if failed else 200}" for start, took, failed in log()
    )
    path = write("a.csv", "\n".join(["began;took (ms);status", *rows]))
    columns = {"start_column": "began", "duration_column": "took (ms)", "error_column": "status"}
    assert means(read(path, **columns, time_unit="s").arms["a"]) == {2: 20, 8: 36}


@pytest.mark.parametrize(
    ("name", "fine", "bad"),
    [
        ("status", "success", "timeout"),
        ("status", "200 OK", "503 Busy"),
        ("success", "true", "false"),
    ],
)
def test_a_logs_failures_in_any_words(name, fine, bad):
    rows = (f"{start},{took},{bad if failed else fine}" for start, took, failed in log())
    path = write("a.csv", "\n".join([f"start_s,took_s,{name}", *rows]))
    columns = {"start_column": "start_s", "duration_column": "took_s", "error_column": name}
    assert means(read(path, **columns).arms["a"]) == {2: 20, 8: 36}
    with pytest.raises(InputError, match="every request would have failed, as by 'done'"):
        read(write(path, re.sub(f"(?m),{fine}$", ",done", path.read_text())), **columns)


def test_a_log_that_cannot_show_the_load_is_refused():
    columns = {"start_column": "start_s", "duration_column": "took_s"}
    for rows, cause in [
        ([(int(start), took) for start, took, _ in log()], "coarser than a request lasts"),
        ([(n / 100, 5 + n / 10) for n in range(300)], "no load steady"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(
                write("a.csv", "start_s,took_s\n" + "".join(f"{a},{b}\n" for a, b in rows)),
                **columns,
            )


def test_each_file_is_an_arm_unless_a_pattern_groups_them():
    for gpu, users in [("big", 2), ("big", 8), ("small", 2)]:
        write(f"runs/{gpu}/c{users}.json", lines(vllm(users, users * len(gpu))))
    (
        write("runs/README.md", "Our runs."),
        write("runs/.hidden/c1.json", "{"),
        write("runs/a.png", ""),
    )
    apart = read("runs", "runs/big/c2.json")
    assert list(apart.arms) == ["big/c2", "big/c8", "small/c2"]
    assert "README.md" in apart.warnings[0] and "--arm-pattern" in apart.warnings[1]
    grouped = read("runs", arm_pattern=r"runs/(\w+)/")
    assert grouped.arms == {"big": {2: [6], 8: [24]}, "small": {2: [10]}}
    assert list(read("runs/big/c2.json", "runs/big/c8.json").arms) == ["c2", "c8"]


def test_requests_of_other_sizes_are_never_pooled():
    def runs(*sizes):
        each = (
            vllm(2**n, 30, completed=500, total_input_tokens=500 * s) for n, s in enumerate(sizes)
        )
        return write("a.json", lines(*each))

    assert list(read(runs(128, 140)).arms["a"]) == [1, 2]
    with pytest.raises(InputError, match="'input tokens' holds '128', '2048'"):
        read(runs(128, 2048, 140))
    split = read("a.json", arm_columns=["input tokens"])
    assert split.arms == {"128": {1: [30], 4: [30]}, "2048": {2: [30]}}
    assert (
        "different input tokens" in read("a.json", arm_columns=["total_input_tokens"]).warnings[0]
    )


def test_guidellms_model_and_errors():
    runs = [guidellm(2, 30), guidellm(8, 70, "other", errored=5)]
    path = write("a.json", json.dumps({"benchmarks": runs}))
    with pytest.raises(InputError, match=r"differ in 'benchmarks\.config\.backend\.model'"):
        read(path)
    assert read(path, where=["backend.model=other"]).errors == {"a": {8: [0.05]}}


def test_sglang_shows_failures_by_its_load_or_its_details():
    run = vllm(10, 30, concurrency=3, mean_e2e_latency_ms=9, completed=3, errors=["", "", "", "x"])
    test = read(write("a.jsonl", lines(run)))
    assert test.errors == {"a": {3: [0.25]}} and "only 3 of 10 requests were" in test.warnings[0]


def test_a_json_files_own_field_names_the_arm():
    path = write("r.json", lines(vllm(2, 30, deployment="x"), vllm(2, 40, deployment="y")))
    assert read(path, arm_columns=["deployment"]).arms == {"x": {2: [30]}, "y": {2: [40]}}


@pytest.mark.parametrize(
    ("paths", "choices", "message"),
    [
        (["plain.csv"], {}, "no tool that we know, so give --plays-column .* are 'n', 'x'"),
        (["aiperf.csv"], {"plays_column": "n"}, "AIPerf's CSV has no load"),
        (["guide.csv"], {}, "GuideLLM's CSV lacks the totals"),
        (["ramp.json"], {}, "ramp.json:1: has no concurrency"),
        (["rate.json"], {}, "rate.json:1: has no concurrency. Little's law would need"),
        (["a.json", "a.csv"], {}, "tokens a second in a.json and requests a second in a.csv"),
        (["a.json", "a.jsonl"], {"latency_target": 1}, "p99_ttft_ms in a.json and p99_e2e"),
        (["a.json"], {"arm_pattern": "("}, "no regular expression"),
        (["a.json"], {"arm_pattern": "z"}, "matches none of 'a.json'"),
        (["empty"], {}, "empty: holds no CSV"),
        (["a.json", "gone.json"], {}, "gone.json: cannot be read"),
    ],
)
def test_what_a_file_lacks_is_named(paths, choices, message):
    (
        write("plain.csv", "n,x\n1,2\n"),
        write("rate.json", lines(vllm(None, 3))),
        write("ramp.json", lines(vllm(256, 3, ramp_up_strategy="linear"))),
        write("aiperf.csv", "Metric,avg,p99\nRequest Latency (ms),1,2\n"),
        write("guide.csv", "Run Info,Server Throughput\nID,Successful Concurrency\n,Mean\nx,2\n"),
        Path("empty").mkdir(),
    )
    for tool in ("vLLM", "SGLang", "perf_analyzer"):
        write(*FILES[tool])
    with pytest.raises(InputError, match=message):
        read(*paths, **choices)


def test_each_list_of_a_json_file_and_each_section_of_markdown_is_an_arm():
    keyed = write("k.json", json.dumps({"x": [vllm(2, 30)], "y": [vllm(2, 40)]}))
    assert read(keyed).arms == {"k / x": {2: [30]}, "k / y": {2: [40]}}
    table = "## {}\n| B | S_TG t/s |\n|-|-|\n| 2 | {} |\n"
    page = write("k.md", table.format("x", 30) + table.format("y", 40))
    assert read(page).arms == read(keyed).arms


def test_files_that_a_column_pools_are_named():
    paths = [
        write(f"{name}.json", lines(vllm(2, tps, gpus=1))) for name, tps in [("e", 1), ("w", 2)]
    ]
    assert "e.json and w.json are averaged" in read(*paths, arm_columns=["gpus"]).warnings[-1]
    assert len(read(*paths, arm_columns=["gpus"], arm_pattern="[^/]+$").arms) == 2


def test_failed_runs_are_named_and_keep_their_latency():
    failed = vllm(
        None, 0, request_rate=9, mean_e2el_ms=0, num_prompts=9, **BY_RATE | {"completed": 0}
    )
    runs = (
        vllm(2, 30, completed=99, num_prompts=99),
        vllm(8, 0, completed=5, num_prompts=99, p99_ttft_ms=900),
    )
    test = read(write("a.json", lines(*runs, failed)), latency_target=500)
    assert test.latencies == {"a": {2: [300], 8: [900]}}
    assert test.errors == {"a": {2: [0], 8: [pytest.approx(94 / 99)]}}
    assert test.warnings == ["a.json:3: no request completed, so the run is left out"]
