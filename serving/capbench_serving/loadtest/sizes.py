"""The tokens of a request, as two more columns for --where and --arm-column."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from capbench_serving.loadtest.formulas import compute
from capbench_serving.loadtest.tools import Tool
from capbench_serving.tables.table import Table

SIZES = "input tokens", "output tokens"
_USUAL_COUNT = 1000  # of the requests in a run, where the tool does not say


def _labels(sizes: pd.Series, counts: pd.Series) -> dict[float, str]:
    """A text for each mean size. Means that chance could explain share that of the least."""
    labels = {}
    least = least_margin = 0.0
    for size, count in sorted(pair for pair in zip(sizes, counts, strict=True) if pair[0] > 0):
        margin = 3 / max(count, 1) ** 0.5
        if size > least * (1.1 + max(least_margin, margin)):
            least, least_margin = size, margin
        labels[size] = f"{least:.0f}"
    return labels


def with_sizes(tables: Sequence[Table], tools: Sequence[Tool]) -> list[Table]:
    """The tables, with the sizes that their tools give."""
    pairs = list(zip(tables, tools, strict=True))
    counts = pd.concat(compute(table, tool.completed, ".").values for table, tool in pairs)
    inputs = [compute(table, tool.input_tokens, ".").values for table, tool in pairs]
    outputs = [compute(table, tool.output_tokens, ".").values for table, tool in pairs]
    found = list(tables)
    for name, sizes in zip(SIZES, (inputs, outputs), strict=True):
        labels = _labels(pd.concat(sizes), counts.fillna(_USUAL_COUNT))
        for place, (table, own) in enumerate(zip(found, sizes, strict=True)):
            if own.notna().any() and not table.has(name):
                column = own.map(labels).astype(object).fillna("")
                found[place] = replace(table, cells=table.cells.assign(**{name: column}))
    return found
