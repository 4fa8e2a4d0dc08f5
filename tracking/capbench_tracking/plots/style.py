"""Our settings for Matplotlib, and users' text as it can draw it."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.mathtext import MathTextParser

from capbench_tracking.errors import InputError
from capbench_tracking.formats.printed import Printed

_OTHER_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Hiragino Sans", "Microsoft YaHei"),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Arial Unicode MS"),
)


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
