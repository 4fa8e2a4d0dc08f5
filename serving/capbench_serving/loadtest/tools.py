"""The load tools that are recognised by their fields, and where each keeps what."""

from collections.abc import Callable
from typing import NamedTuple

from capbench_serving.loadtest import logs
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.formulas import Formulas
from capbench_serving.tables.table import Table, key

TOKENS, REQUESTS = "tokens a second", "requests a second"


class Tool(NamedTuple):
    """`marks` are the fields that it is known by."""

    name: str
    marks: tuple[str, ...]
    load: Formulas = ()  # as measured, wherever the tool has that
    reward: Formulas = ()
    unit: str = REQUESTS  # of the reward
    latency: Formulas = ()
    time_unit: str = "ms"  # of the latency
    errors: Formulas = ()  # the share of requests that failed
    cap: Formulas = ()  # the load that it was set to
    # For a model of queues, where they differ: requests in flight, and figures of whole answers.
    in_flight: Formulas = ()
    whole_reward: Formulas = ()
    whole_latency: Formulas = ()
    # Runs are comparable if they agree in the fields that begin so, and in a request's size.
    setup: tuple[str, ...] = ()
    input_tokens: Formulas = ()
    output_tokens: Formulas = ()
    completed: Formulas = ()  # of the requests that those two are means over
    has_own_fields: bool = False  # whether users add fields, which may describe the set-up too
    # For a log: which of its rows count, and how they become measurements.
    rows: Callable[[Table, Choices], Table] | None = None
    windows: Callable[[Table, Choices], logs.Windows] | None = None
    note: str = ""
    refusal: str = ""  # why such a file cannot be used

    @property
    def is_log_of_requests(self) -> bool:
        return self.windows is logs.requests


_VLLM = Tool(
    "vLLM bench serve",
    ("output_throughput",),
    load=(
        "{concurrency}",
        "{completed} * {mean_e2e_latency_ms} / 1000 / {duration}",
        "{completed} * {mean_e2el_ms} / 1000 / {duration}",
        "({completed} * {mean_ttft_ms} + ({total_output_tokens} - {completed}) * {mean_tpot_ms})"
        " / 1000 / {duration}",
    ),
    cap=("{max_concurrency}",),
    reward=("{output_throughput}",),
    unit=TOKENS,
    latency=("{p99_ttft_ms}", "{p99_tpot_ms}"),
    whole_latency=("{p99_e2el_ms}", "{p99_e2e_latency_ms}"),
    errors=(
        "{failed} / ({failed} + {completed})",
        "1 - {completed} / {num_prompts}",
        "{errors[filled]} / ({errors[filled]} + {completed})",
    ),
    setup=("backend", "model_id", "label", "dataset_name", "model_path", "input_len", "output_len"),
    input_tokens=("{total_input_tokens} / {completed}",),
    output_tokens=("{total_output_tokens} / {completed}",),
    completed=("{completed}",),
    has_own_fields=True,
)
_SGLANG = _VLLM._replace(
    name="SGLang bench_serving",
    marks=("output_throughput", "mean_e2e_latency_ms"),
    latency=("{p99_e2e_latency_ms}", "{mean_e2e_latency_ms}"),
    setup=(*_VLLM.setup, "random_input_len", "random_output_len"),
    note="It records failed requests only with --output-details.",
)
LOG = Tool(
    "a log of requests",
    (),
    load=("{in flight}",),
    reward=("{successes a second}",),
    latency=("{p99 latency (ms)}",),
    errors=("{share failed}",),
    windows=logs.requests,
    note="Only windows with a steady load count.",
)
PLAIN = Tool("", (), has_own_fields=True, time_unit="")

TOOLS = (
    _SGLANG,
    _SGLANG._replace(marks=("output_throughput", "p99_e2e_latency_ms")),
    _VLLM,
    Tool(
        "GuideLLM",
        ("request_concurrency.total.mean", "output_tokens_per_second.total.mean"),
        load=("{request_concurrency.total.mean}",),
        reward=("{output_tokens_per_second.total.mean}",),
        unit=TOKENS,
        latency=("{request_latency.successful.percentiles.p99}",),
        time_unit="s",
        errors=("{request_totals.errored} / {request_totals.total}",),
        setup=(
            *("worker.backend_model", "worker.backend_target", "request_loader.data"),
            *("config.backend.model", "config.backend.target", "config.requests.data"),
        ),
        input_tokens=("{prompt_token_count.successful.mean}",),
        output_tokens=("{output_token_count.successful.mean}",),
        completed=("{request_totals.successful}",),
    ),
    Tool(
        "AIPerf",
        ("request_throughput.avg", "request_latency.avg", "output_token_throughput.avg"),
        load=(
            "{effective_concurrency.avg}",
            "{request_throughput.avg} * {request_latency.avg} / 1000",
        ),
        reward=("{output_token_throughput.avg}",),
        unit=TOKENS,
        latency=("{request_latency.p99}",),
        errors=("{error_request_count.avg} / ({error_request_count.avg} + {request_count.avg})",),
        setup=(
            "input_config.models",
            "input_config.endpoint.urls",
            "input_config.endpoint.model_names",
        ),
        input_tokens=("{input_sequence_length.avg}",),
        output_tokens=("{output_sequence_length.avg}",),
        completed=("{request_count.avg}",),
    ),
    Tool(
        "perf_analyzer",
        ("Concurrency", "Inferences/Second"),
        load=("{Concurrency}",),
        reward=("{Inferences/Second}",),
        latency=("{p99 latency}",),
        time_unit="us",
    ),
    Tool(
        "genai-perf analyze",
        ("Concurrency", "Avg. Output Token Throughput (tokens/sec)"),
        load=("{Concurrency}",),
        reward=("{Avg. Output Token Throughput (tokens/sec)}",),
        unit=TOKENS,
        latency=("{p99 Request Latency (ms)}",),
        setup=("ISL", "Num Dataset Entries", "Batch Size"),
        output_tokens=(
            "{Avg. Output Token Throughput (tokens/sec)} / {Request Throughput (requests/sec)}",
        ),
    ),
    *(
        Tool(
            "llama.cpp batched-bench",
            (batch, speed),
            load=(f"{{{batch}}}",),
            reward=(f"{{{speed}}}",),
            whole_reward=(f"{{{batch}}} * {{TG}} / {{{time}}}",),  # with the prompts' time
            unit=TOKENS,
            latency=(f"{{{time}}}",),
            time_unit="s",
            setup=("PP", "TG"),
            output_tokens=("{TG}",),
        )
        for batch, speed, time in [("B", "S_TG t/s", "T s"), ("pl", "speed_tg", "t")]
    ),
    Tool(
        "Locust",
        (
            *("Timestamp", "User Count", "Name", "99%", "Total Request Count"),
            *("Total Failure Count", "Total Average Response Time"),
        ),
        load=("{User Count}",),
        in_flight=("{in flight}",),
        reward=("{Requests/s}",),
        latency=("{99%}", "{mean response time}"),
        errors=("{share failed}",),
        rows=logs.locust_rows,
        windows=logs.locust,
        note="Rates are of successes, from its running totals. Ramps are left out.",
    ),
    LOG._replace(name="JMeter", marks=("timeStamp", "elapsed", "label"), rows=logs.jmeter_rows),
    Tool(
        "GuideLLM",
        ("Run Info", "Server Throughput"),
        refusal="GuideLLM's CSV lacks the totals that its own table shows. Give benchmarks.json",
    ),
    Tool(
        "AIPerf",
        ("Metric", "avg", "p99"),
        refusal="AIPerf's CSV has no load. Give the profile_export_aiperf.json beside it",
    ),
)


def tool_of(keys: set[str], choices: Choices) -> Tool | None:
    """The tool that wrote a header with these keys, or else what the user's flags make of it."""
    if choices.start_column:
        return LOG
    plain = PLAIN if choices.plays_column and choices.reward_column else None
    return next((tool for tool in TOOLS if keys.issuperset(map(key, tool.marks))), plain)
