"""The figure of one trial, arm by arm."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from capbench_tracking.boards.statistics import Floats
from capbench_tracking.formats.numbers import number
from capbench_tracking.plots.panels import Canvas, Handles
from capbench_tracking.plots.scales import log_scale
from capbench_tracking.plots.style import house_style, plain_text

Timeline = Mapping[str, Floats]
"""A trial's columns by name. Each is by round, or by round and arm. NaN stands for unknown."""

_MOST_ARMS_WITH_PANELS = 23
_PANELS_OF_MANY_ARMS = 8
_MOST_ARMS_IN_HEAT_MAP = 400
_COLOURS_OF_WORST_ARMS = ("#D55E00", "#E69F00", "#009E73", "#CC79A7")
_START = 0.5  # where the step of the first round begins, since a logarithmic axis has no 0


@house_style()
def arms_over_time(title: str, timeline: Timeline, names: Sequence[str], changes: bool) -> Figure:
    """Draw a panel for each arm. `changes` says whether the world changes over time.

    With many arms, heat maps show them all, and panels those with the most regret.
    """
    rounds = timeline["round"]
    final_regrets = timeline["regret_by_arm"][-1]
    names = names or [f"arm {arm}" for arm in range(len(final_regrets))]
    worst_first = _worst_first(timeline)
    total = _total_column(timeline)

    heading = f"{title}: {total} {number(timeline[total][-1])}"
    panel_arms = list(range(len(names)))
    heat_maps = {}
    if len(names) > _MOST_ARMS_WITH_PANELS:
        panel_arms = worst_first[:_PANELS_OF_MANY_ARMS]
        heat_maps = _heat_maps(timeline)
        heading += f"; panels for {len(panel_arms)} of {len(names):,} arms"
    titles = [f"where the {total} came from", *heat_maps]
    titles += [_arm_title(names[arm], final_regrets[arm]) for arm in panel_arms]

    canvas = Canvas({})
    figure, panels = canvas.panels(heading, titles, "round", "plays")
    _draw_total(panels[0], timeline, worst_first, names)
    for axes, values in zip(panels[1:], heat_maps.values(), strict=False):
        _draw_heat_map(axes, rounds, values[:, worst_first[:_MOST_ARMS_IN_HEAT_MAP]])
    handles: Handles = {}
    for axes, arm in zip(panels[1 + len(heat_maps) :], panel_arms, strict=True):
        handles |= _draw_arm(axes, timeline, arm)
    for axes in panels:
        if not changes:  # All that happens then happens early.
            log_scale(axes, "x", [1, rounds[-1]])
        axes.set_xlim(0 if changes else 0.7, max(rounds[-1], 1.5))
    canvas.legend(figure, handles)
    return figure


def _total_column(timeline: Timeline) -> str:
    return "value" if np.isnan(timeline["regret"][-1]) else "regret"


def _worst_first(timeline: Timeline) -> list[int]:
    """Order the arms by their regret, or by their plays if the world does not say who lost what."""
    weights = timeline["regret_by_arm"][-1]
    if not np.isfinite(weights).all():
        weights = np.diff(timeline["round"], prepend=0) @ timeline["plays"]
    return list(np.argsort(-weights, kind="stable").tolist())


def _arm_title(name: str, regret: float) -> str:
    return f"{name}: regret {number(regret)}" if np.isfinite(regret) else name


def _heat_maps(timeline: Timeline) -> dict[str, Floats]:
    """Return the values by round and arm of each heat map that has any, by its title."""
    best_plays = timeline["best_plays"]
    target = np.where(np.isnan(best_plays), timeline["capacity"], best_plays)
    heat_maps = {
        "plays beyond the best": timeline["plays"] - target,
        "plays": np.where(np.isnan(target), timeline["plays"], np.nan),
        "upper less lower bound": timeline["upper"] - timeline["lower"],
        "regret so far": timeline["regret_by_arm"],
    }
    return {title: values for title, values in heat_maps.items() if np.isfinite(values).any()}


def _draw_total(
    axes: Axes, timeline: Timeline, worst_first: Sequence[int], names: Sequence[str]
) -> None:
    """Draw the trial's total, and the regret of its worst arms if that is known."""
    rounds = timeline["round"]
    total = _total_column(timeline)
    axes.plot(rounds, timeline[total], color="black", label="all")
    if np.isfinite(timeline["regret_by_arm"]).all():
        for arm, colour in zip(worst_first, _COLOURS_OF_WORST_ARMS, strict=False):
            label = plain_text(names[arm][:16])
            axes.plot(rounds, timeline["regret_by_arm"][:, arm], color=colour, lw=1, label=label)
    axes.legend(fontsize=7.5, handlelength=1.2, labelspacing=0.2)
    axes.set_ylabel(total)


def _draw_arm(axes: Axes, timeline: Timeline, arm: int) -> Handles:
    """Draw one arm's plays beside the policy's bounds, its capacity and the best plays."""
    rounds = np.r_[_START, timeline["round"]]

    def from_start(column: str) -> Floats:
        values = timeline[column][:, arm]
        return np.concatenate([values[:1], values])

    plays = from_start("plays")
    upper = from_start("upper")
    capacity = from_start("capacity")
    best_plays = from_start("best_plays")
    handles: Handles = {}

    def draw_steps(label: str, values: Floats, colour: str, dash: str) -> None:
        handles[label] = axes.plot(rounds, values, drawstyle="steps-pre", c=colour, lw=1, ls=dash)[
            0
        ]

    draw_steps("plays", plays, "#0072B2", "-")
    if np.isfinite(upper).any():
        handles["its bounds"] = axes.fill_between(
            rounds, from_start("lower"), upper, step="pre", color="#E69F00", alpha=0.3, lw=0
        )
    if np.isfinite(capacity).all():
        draw_steps("true capacity", capacity, "black", "--")
    if np.isfinite(best_plays).all() and (best_plays != capacity).any():
        draw_steps("best plays", best_plays, "black", ":")

    # A probe with all the plays, or a first upper bound, would flatten the rest.
    usual = np.nanmax([np.median(plays), *capacity, *best_plays, 1])
    top = min(np.nanmax([*plays, *upper, usual]), 2.5 * usual)
    axes.set_ylim(-0.04 * top, 1.08 * top)
    return handles


def _draw_heat_map(axes: Axes, rounds: Floats, by_round_and_arm: Floats) -> None:
    values = np.nan_to_num(by_round_and_arm.T)
    limit = max(np.abs(values).max(), 1)
    mesh = axes.pcolormesh(
        np.r_[_START, rounds],
        np.arange(len(values) + 1),
        values,
        cmap="RdBu_r",
        norm=SymLogNorm(1, vmin=-limit, vmax=limit),
    )
    mesh.set_rasterized(True)
    axes.invert_yaxis()
    axes.set_ylabel("arms, in the order of the panels")
    axes.figure.colorbar(mesh, ax=axes, pad=0.01, ticks=[-limit, 0, limit], format="{x:,.0f}")
