"""One trial, arm by arm."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from capbench_tracking.boards.statistics import Floats
from capbench_tracking.formats.sheets import number
from capbench_tracking.plots.panels import Canvas
from capbench_tracking.plots.scales import log_scale
from capbench_tracking.plots.style import house_style, plain_text

_ALL_ARMS, _CHOSEN_ARMS = 23, 8  # with more than the first, only the second get panels
_MOST_ROWS = 400  # of a heat map: with more arms, those with the most regret
_SOURCES = ("#D55E00", "#E69F00", "#009E73", "#CC79A7")


def _total(timeline: Mapping[str, Floats]) -> str:
    return "value" if np.isnan(timeline["regret"][-1]) else "regret"


def _sources(axes: Axes, timeline: Mapping[str, Floats], order: Any, names: Sequence[str]) -> None:
    rounds = timeline["round"]
    axes.plot(rounds, timeline[_total(timeline)], color="black", label="all")
    if np.isfinite(timeline["regret_by_arm"]).all():
        for arm, colour in zip(order, _SOURCES, strict=False):
            label = plain_text(names[arm][:16])
            axes.plot(rounds, timeline["regret_by_arm"][:, arm], color=colour, lw=1, label=label)
    axes.legend(fontsize=7.5, handlelength=1.2, labelspacing=0.2)
    axes.set_ylabel(_total(timeline))


def _arm(axes: Axes, timeline: Mapping[str, Floats], arm: int) -> dict[str, Any]:
    rounds, step = np.r_[0.5, timeline["round"]], "steps-pre"
    own = {k: np.r_[v[0, arm], v[:, arm]] for k, v in timeline.items() if v.ndim == 2}
    handles: dict[str, Any] = {}
    handles["plays"] = axes.plot(rounds, own["plays"], drawstyle=step, c="#0072B2", lw=1)[0]
    if np.isfinite(own["upper"]).any():
        band: Any = {"step": "pre", "color": "#E69F00", "alpha": 0.3, "lw": 0}
        handles["its bounds"] = axes.fill_between(rounds, own["lower"], own["upper"], **band)
    for name, label, dash in (
        ("capacity", "true capacity", "--"),
        ("best_plays", "best plays", ":"),
    ):
        if np.isfinite(own[name]).all() and (
            name == "capacity" or (own[name] != own["capacity"]).any()
        ):
            handles[label] = axes.plot(rounds, own[name], drawstyle=step, c="black", lw=1, ls=dash)[
                0
            ]
    # A probe with all the plays, or a first upper bound, would flatten the rest.
    usual = np.nanmax([np.median(own["plays"]), *own["capacity"], *own["best_plays"], 1])
    top = min(np.nanmax([*own["plays"], *own["upper"], usual]), 2.5 * usual)
    axes.set_ylim(-0.04 * top, 1.08 * top)
    return handles


def _heat(axes: Axes, rounds: Floats, values: Floats, order: Any) -> None:
    values = np.nan_to_num(values[:, order[:_MOST_ROWS]].T)
    most = max(np.abs(values).max(), 1)
    edges, norm = np.r_[0.5, rounds], SymLogNorm(1, vmin=-most, vmax=most)
    mesh = axes.pcolormesh(edges, np.arange(len(values) + 1), values, cmap="RdBu_r", norm=norm)
    mesh.set_rasterized(True)
    axes.invert_yaxis()
    axes.set_ylabel("arms, in the order of the panels")
    axes.figure.colorbar(mesh, ax=axes, pad=0.01, ticks=[-most, 0, most], format="{x:,.0f}")


@house_style()
def arms_over_time(
    title: str, timeline: Mapping[str, Floats], names: Sequence[str], changes: bool
) -> Figure:
    """With many arms, heat maps show them all, and panels those with the most regret."""
    rounds, lost = timeline["round"], timeline["regret_by_arm"]
    names = names or [f"arm {arm}" for arm in range(lost.shape[1])]
    # Where the world does not say which arm lost what, the arms with the most plays come first.
    total, played = _total(timeline), np.diff(rounds, prepend=0) @ timeline["plays"]
    order = np.argsort(-(lost[-1] if np.isfinite(lost[-1]).all() else played), kind="stable")
    chosen = range(len(names)) if len(names) <= _ALL_ARMS else order[:_CHOSEN_ARMS]
    target = np.where(
        np.isnan(timeline["best_plays"]), timeline["capacity"], timeline["best_plays"]
    )
    maps = {
        "plays beyond the best": timeline["plays"] - target,
        "plays": np.where(np.isnan(target), timeline["plays"], np.nan),
        "upper less lower bound": timeline["upper"] - timeline["lower"],
        "regret so far": lost,
    }
    maps = {k: v for k, v in maps.items() if len(names) > _ALL_ARMS and np.isfinite(v).any()}
    titles = [f"where the {total} came from", *maps]
    titles += [
        names[arm] + (f": regret {number(lost[-1, arm])}" if np.isfinite(lost[-1, arm]) else "")
        for arm in chosen
    ]
    heading = f"{title}: {total} {number(timeline[total][-1])}"
    if len(chosen) < len(names):
        heading += f"; panels for {len(chosen)} of {len(names):,} arms"
    canvas, handles = Canvas({}), dict[str, Any]()
    figure, (first, *others) = canvas.panels(heading, titles, "round", "plays")
    _sources(first, timeline, order, names)
    for axes, values in zip(others, maps.values(), strict=False):
        _heat(axes, rounds, values, order)
    for axes, arm in zip(others[len(maps) :], chosen, strict=True):
        handles |= _arm(axes, timeline, arm)
    for axes in (first, *others):
        if not changes:  # all that happens then happens early
            log_scale(axes, "x", [1, rounds[-1]])
        axes.set_xlim(0 if changes else 0.7, max(rounds[-1], 1.5))
    canvas.legend(figure, handles)
    return figure
