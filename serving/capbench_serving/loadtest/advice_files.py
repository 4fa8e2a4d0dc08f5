"""Advice as a scenario to run, and as lines for HAProxy."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from capbench_serving.loadtest.advice import Advice
from capbench_serving.loadtest.draft import flow, loaded
from capbench_serving.tables.text import printable

_MOST_WEIGHT, _LONGEST_TIMEOUT = 256, "24d"  # that HAProxy takes


def scenario_text(
    advice: Advice, keys: Mapping[str, Any], heading: Sequence[str], output: Path
) -> str:
    """`keys` are those of the scenario that the user sets."""
    own = {"description": "A load test, behind a proxy.", "horizon": 600, "seeds": 20, **keys}
    params = dict(advice.params)
    lines = [f"# {printable(text)}" for text in heading]
    lines += [f"{key}: {flow(value)}" for key, value in own.items()]
    lines += ["environment:", "  name: queues", "  params:", "    servers:"]
    lines += [
        f"      {flow(name)}: {flow(server)}" for name, server in params.pop("servers").items()
    ]
    lines += [f"    {key}: {flow(value)}" for key, value in params.items()]
    rows = [
        {"name": "uniform", "label": "no-limits"},
        {"name": "fixed", "label": "static-limits", "params": {"allocation": list(advice.limits)}},
        "limit-ts",
    ]
    text = "\n".join([*lines, "policies:", *(f"  - {flow(row)}" for row in rows), ""])
    loaded(text, output, {})
    return text


def haproxy_lines(advice: Advice) -> str:
    """A limit of 0 is a weight of 0, since to HAProxy `maxconn 0` means no limit."""
    seconds = advice.params["queue_timeout"]
    timeout = _LONGEST_TIMEOUT if seconds is None else f"{max(round(seconds * 1000), 1)}ms"
    lines = ["balance leastconn", "option abortonclose", f"timeout queue {timeout}"]
    scale = min(_MOST_WEIGHT / max(*advice.limits, 1), 1)
    uses: Counter[str] = Counter()
    for server, limit in zip(advice.params["servers"], advice.limits, strict=True):
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", server).strip("-") or "server"
        uses[name] += 1
        if uses[name] > 1:
            name += f":{uses[name]}"
        weight = math.ceil(limit * scale - 1e-9)
        lines.append(f"server {name} HOST:PORT check maxconn {max(limit, 1)} weight {weight}")
    return "\n".join(["backend servers", *(f"    {line}" for line in lines)])
