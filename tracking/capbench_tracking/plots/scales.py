"""Axes that show every line, with ticks that are easy to read."""

import math
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from capbench_tracking.errors import InputError

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def tick_label(value: float, largest: float) -> str:
    """A number for an axis that reaches `largest`: 2,000 on a short one, 2×10³ on a long one."""
    if value in (0, 1, 10) or (abs(value) >= 1e-3 and largest < 1e5):
        return f"{value:,.6g}"
    digits, exponent = f"{value:.2e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(digits) == 1 else f"{float(digits):g}×{power}"


def log_scale(axes: Axes, which: str, values: Any) -> None:
    """A logarithmic axis for `values`. If some are 0, it is linear below the least of the rest."""
    values = np.asarray(values, np.float64)
    positive = values[values > 0]
    axis, set_scale = (
        (axes.xaxis, axes.set_xscale) if which == "x" else (axes.yaxis, axes.set_yscale)
    )
    if not len(positive):
        return
    if (values == 0).any():
        threshold = 10 ** math.floor(math.log10(positive.min()))
        set_scale("symlog", linthresh=threshold, linscale=0.5)
        (axes.set_xlim if which == "x" else axes.set_ylim)(-threshold / 4, positive.max() * 2)
    else:
        set_scale("log")
        narrow = positive.max() < 50 * positive.min()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if narrow else (1,), numticks=9))
    axis.set_major_formatter(ticker.FuncFormatter(lambda tick, _: tick_label(tick, positive.max())))
    axis.set_minor_locator(ticker.NullLocator())


def rescale(axes: Axes, which: str, scale: str) -> None:
    """Give a finished panel the scale that the user asks for."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if (axis.get_scale() == "linear") == (scale == "linear"):
        return
    ticks, labels = axis.get_major_locator(), axis.get_major_formatter()
    if scale == "linear":
        axes.set(**{f"{which}scale": "linear"})
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
        axes.autoscale(axis="x" if which == "x" else "y")
    else:
        lines = [line.get_xydata() for line in axes.lines if line.get_transform() == axes.transData]
        values = np.concatenate(lines)[:, "xy".index(which)]
        if (values < 0).any() or not (values > 0).any():
            raise InputError(f"the {which} axis cannot be logarithmic, with values of 0 or less")
        axes.autoscale(axis="x" if which == "x" else "y")
        log_scale(axes, which, values)
    if isinstance(ticks, ticker.FixedLocator):
        axis.set_major_locator(ticks)
    if isinstance(ticks, ticker.FixedLocator) or isinstance(labels, ticker.PercentFormatter):
        axis.set_major_formatter(labels)
