"""A search's candidates: their means against each parameter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from capbench_tracking.measures import Measure
from capbench_tracking.plots.panels import Canvas
from capbench_tracking.plots.scales import log_scale
from capbench_tracking.plots.style import house_style, plain_text
from capbench_tracking.records import Candidate


@house_style()
def mean_by_parameter(
    label: str,
    ranges: Mapping[str, Any],
    candidates: Sequence[Candidate],
    scores: Sequence[float],
    measure: Measure,
) -> Figure:
    """The first candidate has the defaults. `ranges` are as a scenario gives them."""
    best, canvas = int(np.argmin(scores)), Canvas({})
    scores = [-s if measure.better == "higher" and s < np.inf else s for s in scores]
    regrets = np.array(scores[1:])
    heading = f"{label}: {measure.title} of {len(candidates):,} candidates on the tuning seeds"
    figure, found = canvas.panels(heading, [""] * len(ranges), "", f"mean {measure.title}")
    handles: dict[str, Any] = {}
    for axes, (name, written) in zip(found, ranges.items(), strict=False):
        ((kind, values),) = written.items()
        given = [candidate.params[name] for candidate in candidates[1:]]
        x = np.array([values.index(value) for value in given] if kind == "choice" else given)
        if kind == "choice":
            axes.set_xticks(range(len(values)), [plain_text(str(v)[:16]) for v in values])
        elif kind == "loguniform":
            log_scale(axes, "x", values)
        axes.set_xlabel(plain_text(name))
        lost = np.isinf(regrets)
        handles["a candidate"] = axes.plot(x[~lost], regrets[~lost], "o", c="#0072B2", alpha=0.7)[0]
        if np.isfinite(scores[0]):
            handles["the defaults"] = axes.axhline(scores[0], color="#666666", ls="--", lw=1)
        if best:
            winner = axes.plot(x[best - 1], scores[best], "*", c="#D55E00", ms=13)
            handles["the winner"] = winner[0]
        if lost.any():
            top: Any = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            handles["failed"] = axes.plot(x[lost], np.ones(lost.sum()), "kx", **top)[0]
        finite = [score for score in scores if 0 < score < np.inf]
        if finite and min(scores) >= 0 and max(finite) > 10 * min(finite):
            log_scale(axes, "y", [score for score in scores if score < np.inf])
    canvas.legend(figure, handles)
    return figure
