"""The load tools that are recognised by their columns, and where each keeps its figures."""

from dataclasses import dataclass, replace
from enum import StrEnum

from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.formulas import Formulas, formula_for
from capbench_serving.loadtest.locust import LOCUST_LOG
from capbench_serving.loadtest.request_logs import JMETER_LOG, REQUEST_LOG
from capbench_serving.loadtest.windows import LogFormat
from capbench_serving.tables.table import column_key
from capbench_serving.tables.times import TimeUnit


class RewardUnit(StrEnum):
    """What a tool's throughput counts."""

    TOKENS = "tokens a second"
    REQUESTS = "requests a second"


@dataclass(frozen=True, kw_only=True)
class Tool:
    """One kind of file, with the formulas for the figures of its runs.

    Attributes:
        name: empty for a table from no known tool.
        known_by: a file with all these columns is this tool's.
        load: the load as it was measured, wherever the tool has that.
        cap: the most load that the tool was set to make.
        reward: the throughput, in `reward_unit`.
        latency: in `time_unit`.
        errors: the share of requests that failed.
        proxy_load, proxy_reward, proxy_latency: these replace the three above for a proxy, where
            it needs others: the requests in flight, and figures of whole answers.
        setup_columns: runs are pooled only if they agree in these, and in the fields below them.
        input_tokens, output_tokens: the mean size of a request. Pooled runs agree in it too.
        completed: the number of requests that those two are means over.
        takes_user_columns: whether users may add columns, which may describe the set-up too.
        log_format: for a log, how it becomes a table of runs. The formulas are over that table.
        note: a sentence for the user about how the file is read.
        refusal: why such a file cannot be used, if it cannot.
    """

    name: str
    known_by: tuple[str, ...] = ()
    load: Formulas = ()
    cap: Formulas = ()
    reward: Formulas = ()
    reward_unit: RewardUnit = RewardUnit.REQUESTS
    latency: Formulas = ()
    time_unit: TimeUnit | None = TimeUnit.MILLISECONDS
    errors: Formulas = ()
    proxy_load: Formulas = ()
    proxy_reward: Formulas = ()
    proxy_latency: Formulas = ()
    setup_columns: tuple[str, ...] = ()
    input_tokens: Formulas = ()
    output_tokens: Formulas = ()
    completed: Formulas = ()
    takes_user_columns: bool = False
    log_format: LogFormat | None = None
    note: str = ""
    refusal: str = ""

    @property
    def has_row_per_request(self) -> bool:
        return self.log_format is not None and self.log_format.has_row_per_request


PLAIN_TABLE = Tool(name="", time_unit=None, takes_user_columns=True)

_ANY_REQUEST_LOG = Tool(
    name="a log of requests",
    load=("{in flight}",),
    reward=("{successes a second}",),
    latency=("{p99 latency (ms)}",),
    errors=("{share failed}",),
    log_format=REQUEST_LOG,
    note="Only windows with a steady load count.",
)

_JMETER = replace(
    _ANY_REQUEST_LOG,
    name="JMeter",
    known_by=("timeStamp", "elapsed", "label"),
    log_format=JMETER_LOG,
)

_VLLM = Tool(
    name="vLLM bench serve",
    known_by=("output_throughput",),
    # All but the first are Little's law: the seconds of all requests over the seconds of the run.
    load=(
        "{concurrency}",
        "{completed} * {mean_e2e_latency_ms} / 1000 / {duration}",
        "{completed} * {mean_e2el_ms} / 1000 / {duration}",
        "({completed} * {mean_ttft_ms} + ({total_output_tokens} - {completed}) * {mean_tpot_ms})"
        " / 1000 / {duration}",
    ),
    cap=("{max_concurrency}",),
    reward=("{output_throughput}",),
    reward_unit=RewardUnit.TOKENS,
    latency=("{p99_ttft_ms}", "{p99_tpot_ms}"),
    proxy_latency=("{p99_e2el_ms}", "{p99_e2e_latency_ms}"),
    errors=(
        "{failed} / ({failed} + {completed})",
        "1 - {completed} / {num_prompts}",
        "{errors[filled]} / ({errors[filled]} + {completed})",
    ),
    setup_columns=(
        "backend",
        "model_id",
        "label",
        "dataset_name",
        "model_path",
        "input_len",
        "output_len",
    ),
    input_tokens=("{total_input_tokens} / {completed}",),
    output_tokens=("{total_output_tokens} / {completed}",),
    completed=("{completed}",),
    takes_user_columns=True,
)

_SGLANG = replace(
    _VLLM,
    name="SGLang bench_serving",
    known_by=("output_throughput", "mean_e2e_latency_ms"),
    latency=("{p99_e2e_latency_ms}", "{mean_e2e_latency_ms}"),
    setup_columns=(*_VLLM.setup_columns, "random_input_len", "random_output_len"),
    note="It records failed requests only with --output-details.",
)

_GUIDELLM = Tool(
    name="GuideLLM",
    known_by=("request_concurrency.total.mean", "output_tokens_per_second.total.mean"),
    load=("{request_concurrency.total.mean}",),
    reward=("{output_tokens_per_second.total.mean}",),
    reward_unit=RewardUnit.TOKENS,
    latency=("{request_latency.successful.percentiles.p99}",),
    time_unit=TimeUnit.SECONDS,
    errors=("{request_totals.errored} / {request_totals.total}",),
    setup_columns=(
        "worker.backend_model",
        "worker.backend_target",
        "request_loader.data",
        "config.backend.model",
        "config.backend.target",
        "config.requests.data",
    ),
    input_tokens=("{prompt_token_count.successful.mean}",),
    output_tokens=("{output_token_count.successful.mean}",),
    completed=("{request_totals.successful}",),
)

_GUIDELLM_CSV = Tool(
    name="GuideLLM",
    known_by=("Run Info", "Server Throughput"),
    refusal="GuideLLM's CSV lacks the totals that its own table shows. Give benchmarks.json",
)

_AIPERF = Tool(
    name="AIPerf",
    known_by=("request_throughput.avg", "request_latency.avg", "output_token_throughput.avg"),
    load=("{effective_concurrency.avg}", "{request_throughput.avg} * {request_latency.avg} / 1000"),
    reward=("{output_token_throughput.avg}",),
    reward_unit=RewardUnit.TOKENS,
    latency=("{request_latency.p99}",),
    errors=("{error_request_count.avg} / ({error_request_count.avg} + {request_count.avg})",),
    setup_columns=(
        "input_config.models",
        "input_config.endpoint.urls",
        "input_config.endpoint.model_names",
    ),
    input_tokens=("{input_sequence_length.avg}",),
    output_tokens=("{output_sequence_length.avg}",),
    completed=("{request_count.avg}",),
)

_AIPERF_CSV = Tool(
    name="AIPerf",
    known_by=("Metric", "avg", "p99"),
    refusal="AIPerf's CSV has no load. Give the profile_export_aiperf.json beside it",
)

_PERF_ANALYZER = Tool(
    name="perf_analyzer",
    known_by=("Concurrency", "Inferences/Second"),
    load=("{Concurrency}",),
    reward=("{Inferences/Second}",),
    latency=("{p99 latency}",),
    time_unit=TimeUnit.MICROSECONDS,
)

_GENAI_PERF = Tool(
    name="genai-perf analyze",
    known_by=("Concurrency", "Avg. Output Token Throughput (tokens/sec)"),
    load=("{Concurrency}",),
    reward=("{Avg. Output Token Throughput (tokens/sec)}",),
    reward_unit=RewardUnit.TOKENS,
    latency=("{p99 Request Latency (ms)}",),
    setup_columns=("ISL", "Num Dataset Entries", "Batch Size"),
    output_tokens=(
        "{Avg. Output Token Throughput (tokens/sec)} / {Request Throughput (requests/sec)}",
    ),
)

_LOCUST = Tool(
    name="Locust",
    known_by=(
        "Timestamp",
        "User Count",
        "Name",
        "99%",
        "Total Request Count",
        "Total Failure Count",
        "Total Average Response Time",
    ),
    load=("{User Count}",),
    proxy_load=("{in flight}",),
    reward=("{Requests/s}",),
    latency=("{99%}", "{mean response time}"),
    errors=("{share failed}",),
    log_format=LOCUST_LOG,
    note="Rates are of successes, from its running totals. Ramps are left out.",
)


def _llama_cpp(batch: str, speed: str, time: str) -> Tool:
    """Describe batched-bench by the names of three columns, which differ between its formats."""
    return Tool(
        name="llama.cpp batched-bench",
        known_by=(batch, speed),
        load=(formula_for(batch),),
        reward=(formula_for(speed),),
        # Its own speed leaves out the time that the prompts take.
        proxy_reward=(formula_for(batch) + " * {TG} / " + formula_for(time),),
        reward_unit=RewardUnit.TOKENS,
        latency=(formula_for(time),),
        time_unit=TimeUnit.SECONDS,
        setup_columns=("PP", "TG"),
        output_tokens=("{TG}",),
    )


# The first that matches is taken. SGLang comes before vLLM, because it has vLLM's columns too.
TOOLS = (
    _SGLANG,
    replace(_SGLANG, known_by=("output_throughput", "p99_e2e_latency_ms")),
    _VLLM,
    _GUIDELLM,
    _AIPERF,
    _PERF_ANALYZER,
    _GENAI_PERF,
    _llama_cpp(batch="B", speed="S_TG t/s", time="T s"),
    _llama_cpp(batch="pl", speed="speed_tg", time="t"),
    _LOCUST,
    _JMETER,
    _GUIDELLM_CSV,
    _AIPERF_CSV,
)


def tool_of(keys: set[str], choices: Choices) -> Tool | None:
    """Return the tool that wrote a header with these keys, or what the user's flags make of it."""
    if choices.start_column:
        return _ANY_REQUEST_LOG
    for tool in TOOLS:
        if keys.issuperset(map(column_key, tool.known_by)):
            return tool
    if choices.plays_column and choices.reward_column:
        return PLAIN_TABLE
    return None
