"""Small files in the shapes that load tools write, read without naming a column."""

import json
from pathlib import Path

import pytest

from capbench import InputError
from capbench.loadtest.measurements import read_load_test
from capbench.loadtest.points import Choices
from commands import write


def read(*paths, **choices):
    return read_load_test([*map(Path, paths)], Choices(**choices))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def vllm(users, tps, **more):
    run = {"request_rate": "inf", "max_concurrency": users, "output_throughput": tps}
    return run | {"p99_ttft_ms": 10 * tps} | more


def guidellm(users, tps):
    figures = {"request_concurrency": users, "output_tokens_per_second": tps}
    metrics = {
        name: {"successful": {"mean": v}, "total": {"mean": 99}} for name, v in figures.items()
    }
    latency = {"request_latency": {"successful": {"percentiles": {"p99": 10 * tps}}}}
    return {"requests": {"successful": [{"prompt": "a"}]}, "metrics": metrics | latency}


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
                for rate, cap, mean, tps in [(float("inf"), 2, 1.4, 30), (3.0, None, 8.0, 70)]
            )
        ),
    ),
    "GuideLLM": ("a.json", json.dumps({"benchmarks": [guidellm(*pair) for pair in PAIRS]})),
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
    assert test.taken[0].startswith(f"Read as the output of {tool.split()[0]}")
    assert ("Little's law" in test.taken[0]) == (tool == "vLLM rates")
    assert len(test.warnings) == (tool == "genai-perf")


def locust(*rows):
    text = "User Count,Name,Requests/s,Failures/s,99%\n"
    for users, every, failed in rows:
        took = 50 if every else "N/A"
        text += f"{users},/a,{every / 2},0,{took}\n{users},Aggregated,{every},{failed},{took}\n"
    return write("a.csv", text)


def test_locusts_failures_warm_up_and_ramps_are_not_throughput():
    warm_up, ramp = [(0, 0, 0), (5, 0, 0), (10, 0, 0)], [(15, 41, 30), *[(20, 45, 30)] * 10]
    path = locust(*warm_up, *[(10, 40, 30)] * 12, *ramp, *[(20, 50, 30)] * 3, (0, 44, 30))
    expected = {10: [10] * 12, 20: [20] * 3}
    assert read(path, latency_target=60).arms == {"a": expected}
    assert "left out the loads '15'" in read(path).warnings[0]
    named = read(path, arm_columns=["Name"], plays_column="User Count", reward_column="Requests/s")
    assert (named.arms["Aggregated"], named.arms["/a"][20]) == (expected, [25] * 3)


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


def test_workloads_that_differ_at_different_loads_are_named():
    path = write("a.json", lines(vllm(2, 30, input_len=128), vllm(8, 70, input_len=4096)))
    assert "--where input_len=128" in read(path).warnings[0]
    assert list(read(path, arm_columns=["input_len"]).arms) == ["128", "4096"]


def test_a_json_files_own_field_names_the_arm():
    path = write("r.json", lines(vllm(2, 30, deployment="x"), vllm(2, 40, deployment="y")))
    assert read(path, arm_columns=["deployment"]).arms == {"x": {2: [30]}, "y": {2: [40]}}


@pytest.mark.parametrize(
    ("paths", "choices", "message"),
    [
        (["plain.csv"], {}, "no tool that we know, so give --plays-column .* has 'n', 'x'"),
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
    failed = vllm(None, 0, request_rate=9, mean_e2el_ms=0, **BY_RATE | {"completed": 0})
    runs = (
        vllm(2, 30, completed=99, num_prompts=99),
        vllm(8, 0, completed=5, num_prompts=99, p99_ttft_ms=900),
    )
    test = read(write("a.json", lines(*runs, failed)), latency_target=500)
    assert test.latencies == {"a": {2: [300], 8: [900]}}
    assert test.warnings[:2] == [
        "a.json:2: only 5 of 99 requests completed, so the load was not 8",
        "a.json:3: only 0 requests completed, so the run is left out",
    ]
