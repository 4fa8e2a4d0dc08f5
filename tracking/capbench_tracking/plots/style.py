"""How figures look: one style a policy, plain text, and scales that show every line."""

import hashlib
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser

from capbench_tracking.errors import InputError, check_known
from capbench_tracking.formats.printed import Printed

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
_CHOICES: dict[str, Sequence[Any]] = {
    "color": _COLOURS,
    "linestyle": [(0, dash) for dash in _DASHES],
    "marker": "os^DvP*X<>",
}
_NAMED_DASHES = {
    name: _CHOICES["linestyle"][place]
    for place, names in {0: "solid -", 1: "dashed --", 3: "dashdot -.", 4: "dotted :"}.items()
    for name in names.split()
}
_EXAMPLES = {
    "color": "a colour, such as black or '#D55E00' in quotes",
    "linestyle": "solid, dashed, dashdot or dotted",
    "marker": "one of Matplotlib's, such as o, s or ^",
}
# For some labels, the places in those three lists that they try first.
_RESERVED = {
    "cap-ts": (0, 0, 0),
    "pc-capul": (1, 1, 1),
    "pc-capul-old": (2, 2, 2),
    "orch": (3, 3, 3),
    "mp-se-sa": (4, 5, 4),
    "etc-ucb": (5, 7, 5),
    "curve-ts": (6, 6, 6),
    "act-inf-cap": (7, 8, 7),
    "uniform": (8, 4, 8),
    "fixed": (9, 9, 9),
}
_OTHER_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Hiragino Sans", "Microsoft YaHei"),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS"),
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


Style = Mapping[str, Any]


def line_styles(
    groups: Iterable[Iterable[str]], given: Mapping[str, Style] | None = None
) -> dict[str, dict[str, Any]]:
    """One colour, dash and marker for each name, where each group stands in a figure together.

    Up to ten names of a group differ in all three. Up to a hundred differ in dash or marker, which
    grey print keeps. A style follows from its name unless that would clash, or is `given`.
    """
    sets, given = [set(group) for group in groups], given or {}
    chosen: dict[str, dict[str, Any]] = {}
    for name in sorted(set().union(*sets), key=lambda n: (n not in given, n not in _RESERVED, n)):
        neighbours = set().union(*(group for group in sets if name in group))
        others = [chosen[other] for other in neighbours if other in chosen]
        style: dict[str, Any] = {
            key: _NAMED_DASHES.get(v, v) for key, v in given.get(name, {}).items()
        }
        if "color" in style:  # as ours are written, so that no other row takes it
            style["color"] = to_hex(style["color"]).upper()
        firsts = (
            _RESERVED.get(name.removesuffix(" (tuned)")) or hashlib.sha256(name.encode()).digest()
        )
        for (key, choices), first in reversed([*zip(_CHOICES.items(), firsts, strict=False)]):
            used = [other[key] for other in others]
            paired = [other[key] for other in others if other["marker"] == style.get("marker")]
            ranks = [
                (paired.count(choice), used.count(choice), (place - first) % len(choices), choice)
                for place, choice in enumerate(choices)
            ]
            style.setdefault(key, min(ranks)[-1])
        chosen[name] = style
    return chosen


def check_style(style: Style) -> None:
    """Refuse a user's style that Matplotlib cannot draw."""
    for key, value in style.items():
        check_known("a style has no key", key, _CHOICES)
        try:
            Line2D([], [], **{key: value if isinstance(value, str) else ...})  # type: ignore[arg-type]
        except (ValueError, TypeError):
            raise InputError(f"{key} must be {_EXAMPLES[key]}, not {value!r}") from None


def check_printed(text: str) -> None:
    """Refuse a name whose mathematics Matplotlib cannot draw. LaTeX then gets no other command."""
    pieces = Printed(text).pieces
    if len(pieces) % 2 == 0:
        raise InputError(r"has a $ that is not closed. Write a dollar sign as \$")
    for formula in pieces[1::2]:
        try:
            MathTextParser("path").parse(f"${formula}$")
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1].partition(": ")[2].partition("  (at")[0]
            raise InputError(f"${formula}$ cannot be drawn: {cause}") from None


@cache
def _fonts() -> tuple[str, ...]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("DejaVu Sans", *(name for name in _OTHER_FONTS if name in installed))


@cache
def _has_glyph(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in _fonts())
    return any(font.get_char_index(ord(character)) for font in fonts)


def plain_text(text: str, width: int = 0) -> str:
    """A user's text for Matplotlib, with a code point where no font has a glyph.

    Only a `Printed` has mathematics. Other text is folded at `width` characters.
    """
    shown = "".join(c if c == "\n" or _has_glyph(c) else f"[U+{ord(c):04X}]" for c in text)
    if isinstance(text, Printed) and len(text.pieces) > 1:
        return shown
    shown = shown.replace(r"\$", "$") if isinstance(text, Printed) else shown
    return Printed.of(textwrap.fill(shown, width) if width else shown)


@contextmanager
def house_style(paper_font: float | None = None) -> Iterator[None]:
    """Our settings for Matplotlib while a figure is made or saved, whatever the user's are.

    With a size in points, all text has that size and a typeface like Times.
    """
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
    if paper_font:
        ours |= {
            "font.family": ["STIXGeneral", *_fonts()],
            "mathtext.fontset": "stix",
            "font.size": paper_font,
            "axes.titlesize": paper_font,
            "axes.linewidth": 0.6,
            "lines.linewidth": 1.1,
            "lines.markersize": 3.5,
            "legend.handlelength": 3.2,
            "legend.columnspacing": 1.0,
            "legend.labelspacing": 0.25,
            "legend.borderpad": 0.0,
            "savefig.dpi": 300,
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
