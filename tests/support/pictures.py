"""Matplotlib renders each kind of figure once in a test run.

Nearly every run makes figures, and most are alike but for their numbers and plain words. Our code
still makes each of them. Only laying out, painting and encoding one of a known kind is left out.
"""

import re

import numpy as np
from matplotlib.text import Text

from capbench.tuning import tuner
from capbench_tracking.drafts import draft_of
from capbench_tracking.pages import front
from capbench_tracking.plots import rendering
from capbench_tracking.plots.rendering import rendered
from capbench_tracking.store.parts import checksum


def _kind_of_values(values):
    """What could trouble a scale: few values, gaps, none above 0, no spread, or an extreme size."""
    finite = values[np.isfinite(values)]
    size = np.abs(finite).max(initial=0)
    signs = np.unique(np.sign(finite)).astype(int).tolist()
    return min(len(set(finite)), 2), len(finite) < len(values), signs, size < 1e-3, size > 1e5


def _traits(figure):
    yield len(figure.axes), len(figure.legends), getattr(figure, "paper_font", None)
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.findobj(Text))]
    for axes in figure.axes:
        yield axes.get_xscale(), axes.get_yscale(), axes.get_legend() is None
        for axis in (axes.xaxis, axes.yaxis):
            yield axis.axis_name, type(axis.get_major_locator()), type(axis.get_major_formatter())
        yield from map(type, axes.get_children())
        for line in axes.lines:
            yield line.get_drawstyle(), *map(_kind_of_values, line.get_xydata().T)
        texts += axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts
    yield "crowded", len(texts) > 10 + 3 * len(figure.axes)
    for text in texts:
        yield "long", len(text.get_text()) > 60
        yield from re.sub(r"[\w (),.:=-]", "", text.get_text(), flags=re.ASCII)


def kind_of(figure):
    return checksum(repr(sorted(set(map(repr, _traits(figure))))).encode())


def share(monkeypatch, folder):
    """A figure of a known kind gets the file of the first of its kind, which `folder` keeps."""

    def once(figure, form, dpi=None):
        path = folder / f"{kind_of(figure)}-{dpi}.{form}"
        if path.exists():
            return path.read_bytes()
        content = rendered(figure, form, dpi)
        folder.mkdir(exist_ok=True)
        with draft_of(path) as draft:
            draft.write_bytes(content)
        return content

    for module in (rendering, tuner, front):
        monkeypatch.setattr(module, "rendered", once)
