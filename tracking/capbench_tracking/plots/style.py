"""How figures look: one style a policy, plain text, and scales that show every line."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes

# Okabe and Ito's colours for the colour-blind, less their yellow, with three of Paul Tol's.
_COLOURS = (
    *("#D55E00", "#0072B2", "#56B4E9", "#009E73", "#CC79A7"),
    *("#E69F00", "#882255", "#332288", "#666666", "#000000"),
)
_DASHES: tuple[Any, ...] = (
    (),
    (6, 2),
    (3, 1.5),
    (6, 1.5, 1, 1.5),
    (1, 1.5),
    (3, 1.2, 1, 1.2, 1, 1.2),
    (10, 2),
    (10, 1.5, 3, 1.5),
    (2, 1, 2, 1, 6, 1),
    (4, 3),
)
_MARKERS = "os^DvP*X<>"
# For some labels, places in those three lists.
# In grey, the dash and the marker still tell policies apart.
_RESERVED = {
    "cap-ts": (0, 0, 0),
    "pc-capul": (1, 1, 1),
    "pc-capul-old": (2, 2, 2),
    "orch": (3, 3, 3),
    "mp-se-sa": (4, 5, 4),
    "etc-ucb": (5, 7, 5),
    "curve-ts": (6, 6, 6),
    "act-inf-cap": (7, 0, 7),
    "uniform": (8, 4, 8),
    "fixed": (9, 9, 9),
}
_OTHER_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Hiragino Sans", "Microsoft YaHei"),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS"),
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def line_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each name's colour, dash and marker. They depend on the name alone, unless two clash."""
    names = sorted(set(names), key=lambda name: (name not in _RESERVED, name))
    taken: set[tuple[int, ...]] = {place[:2] for place in _RESERVED.values()}
    chosen: dict[str, tuple[int, ...]] = {}
    for name in names:
        if name in _RESERVED:
            chosen[name] = _RESERVED[name]
            continue
        offers = [
            tuple(byte % 10 for byte in hashlib.sha256(f"{attempt} {name}".encode()).digest()[:3])
            for attempt in range(50)
        ]
        if base := _RESERVED.get(name.partition("(")[0]):  # a variant keeps its policy's colour
            offers[:0] = [(base[0], dash, base[2]) for _, dash, _ in offers]
        free = [offer for offer in offers if offer[:2] not in taken]
        distinct = (o for o in free if all(o[1:] != other[1:] for other in chosen.values()))
        chosen[name] = next(itertools.chain(distinct, free, offers))
        taken.add(chosen[name][:2])
    return {
        name: {"color": _COLOURS[colour], "linestyle": (0, _DASHES[dash]), "marker": _MARKERS[mark]}
        for name, (colour, dash, mark) in chosen.items()
    }


@cache
def _fonts() -> tuple[str, ...]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("DejaVu Sans", *(name for name in _OTHER_FONTS if name in installed))


@cache
def _has_glyph(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _fonts())
    return any(font.get_char_index(ord(character)) for font in fonts)


def plain_text(text: str) -> str:
    """A user's text for Matplotlib: no mathematics, and a code point where no font has a glyph."""
    shown = "".join(c if c == "\n" or _has_glyph(c) else f"[U+{ord(c):04X}]" for c in text)
    return shown.replace("$", r"\$")


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings for Matplotlib while a figure is made or saved, whatever the user's are."""
    ours: Any = {
        "font.family": list(_fonts()),
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#e4e4e4",
        "grid.linewidth": 0.6,
        "lines.linewidth": 1.5,
        "lines.markersize": 4.5,
        "legend.frameon": False,
        "legend.handlelength": 4.0,
        "pdf.fonttype": 42,
        "savefig.dpi": 180,
    }
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    with mpl.rc_context(defaults | ours):
        yield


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
