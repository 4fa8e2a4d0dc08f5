"""The load tools that are recognised by their fields, and where each keeps what."""

from collections.abc import Callable
from typing import NamedTuple

from capbench.loadtest.table import key


class Way(NamedTuple):
    """One way to a figure. It is passed over in a row where `unless` holds a finite number."""

    fields: tuple[str, ...]
    formula: Callable[..., float] = float
    said: str = ""
    unless: str = ""


class Tool(NamedTuple):
    """`marks` are the fields that it is known by. The first way and latency found count."""

    name: str
    marks: tuple[str, ...]
    plays: tuple[Way, ...]
    reward: Way
    unit: str
    latency: tuple[str, ...]
    # Fields that describe the workload, and so should be the same within an arm.
    settings: tuple[str, ...] = ()
    window: int = 0  # for a row a second, the seconds that its throughput is a mean over
    # The column and the value that mark its rows for all requests together.
    totals: tuple[str, str] | None = None
    note: str = ""


def field(name: str) -> Way:
    return Way((name,))


def _plain(name: str, plays: str, reward: str, unit: str, latency: str, *settings: str) -> Tool:
    return Tool(name, (plays, reward), (field(plays),), field(reward), unit, (latency,), settings)


TOKENS, REQUESTS = "tokens a second", "requests a second"
RATE = "request_rate"
_LITTLE = "by Little's law, from"
# Where a rate was set too, the cap on concurrency may never have been reached.
_SERVING = (
    Way(("max_concurrency",), unless=RATE),
    field("concurrency"),
    *(
        Way(("completed", "duration", mean), lambda n, s, ms: n / s * ms / 1000, _LITTLE)
        for mean in ("mean_e2e_latency_ms", "mean_e2el_ms")
    ),
    Way(
        ("completed", "duration", "total_output_tokens", "mean_ttft_ms", "mean_tpot_ms"),
        lambda n, s, tokens, first, each: (n * first + (tokens - n) * each) / s / 1000,
        _LITTLE,
    ),
    field("max_concurrency"),
)
_SGLANG = Tool(
    "SGLang bench_serving",
    ("output_throughput", "mean_e2e_latency_ms"),
    _SERVING,
    field("output_throughput"),
    TOKENS,
    ("p99_e2e_latency_ms",),
    ("backend", "dataset_name", "random_input_len", "random_output_len", "server_info.model_path"),
)

TOOLS = (
    _SGLANG,
    _SGLANG._replace(marks=("output_throughput", "p99_e2e_latency_ms")),
    Tool(
        "vLLM bench serve",
        ("output_throughput",),
        _SERVING,
        field("output_throughput"),
        TOKENS,
        ("p99_ttft_ms", "p99_tpot_ms"),
        ("backend", "model_id", "label", "input_len", "output_len"),
    ),
    _plain(
        "GuideLLM",
        "request_concurrency.successful.mean",
        "output_tokens_per_second.successful.mean",
        TOKENS,
        "request_latency.successful.percentiles.p99",
        *("worker.backend_model", "worker.backend_target", "request_loader.data"),
    ),
    _plain("perf_analyzer", "Concurrency", "Inferences/Second", REQUESTS, "p99 latency"),
    _plain(
        "genai-perf analyze",
        "Concurrency",
        "Avg. Output Token Throughput (tokens/sec)",
        TOKENS,
        "p99 Request Latency (ms)",
        *("ISL", "Num Dataset Entries", "Batch Size"),
    ),
    _plain("llama.cpp batched-bench", "B", "S_TG t/s", TOKENS, "T s", "PP", "TG"),
    _plain("llama.cpp batched-bench", "pl", "speed_tg", TOKENS, "t", "pp", "tg"),
    Tool(
        "Locust",
        ("User Count", "Requests/s", "Failures/s"),
        (field("User Count"),),
        Way(
            ("Requests/s", "Failures/s"), lambda every, failed: every - failed, "the difference of"
        ),
        REQUESTS,
        ("99%",),
        window=10,
        totals=("Name", "Aggregated"),
        note="Its warm-up's zeros are left out. Its percentiles are over the whole run so far, "
        "unless it ran with --csv-full-history.",
    ),
)

# Of the latencies whose names do not say it.
UNITS = {
    "request_latency.successful.percentiles.p99": "seconds",
    "p99 latency": "microseconds",
    "t": "seconds",
    "99%": "milliseconds",
}


def tool_of(keys: set[str]) -> Tool | None:
    """The tool that wrote a header with these keys."""
    return next((tool for tool in TOOLS if keys.issuperset(map(key, tool.marks))), None)
