"""Final regret and convergence time against a swept value, beside the bounds that speak of them."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from capbench_tracking.boards.board import Board, SettingBoard
from capbench_tracking.boards.ranked_by import captions_of, directions_of
from capbench_tracking.boards.standings import Standing, standings
from capbench_tracking.boards.statistics import Floats, log_interval
from capbench_tracking.formats.printed import assignments, short
from capbench_tracking.plots.panels import Canvas
from capbench_tracking.plots.scales import log_scale, tick_label
from capbench_tracking.plots.style import plain_text

Shown = Literal["regret", "convergence_time", "metric"]
_HOLLOW = Line2D([], [], ls="", marker="o", c="k", mfc="none")
_MOST_TICKS = 12
_ABREAST = 4  # hollow markers, before the next row of them


def _panel_keys(settings: list[SettingBoard], key: str) -> list[str]:
    """The other swept keys, but for those that go together with `key`."""
    values = [setting.setting.swept for setting in settings]
    count = len({each[key] for each in values})
    others = dict.fromkeys(other for each in values for other in each if other != key)
    return [o for o in others if len({(each[key], each.get(o)) for each in values}) > count]


def _series(rows: list[Standing | None], measure: Shown) -> Floats:
    """By setting, the value, the ends of its interval, and the share of trials that never came."""

    def figures(row: Standing) -> list[float | None]:
        if measure == "metric" and row.measured:
            return [row.measured.mean, row.measured.low, row.measured.high, row.measured.never]
        value, low, high = (row.stats[measure + end] for end in ("", "_low", "_high"))
        return [value, low, value if high is None else high, value is None]

    return np.array([figures(row) if row else [None] * 4 for row in rows], np.float64).T


def _x_axis(axes: Axes, values: list[Any]) -> list[float]:
    """Numbers stand at their values, anything else in its order."""
    if any(isinstance(value, str) for value in values):
        every = -(-len(values) // _MOST_TICKS)
        labels = [plain_text(str(value)[:24]) for value in values[::every]]
        slant: Any = {"rotation": 25, "ha": "right"} if sum(map(len, labels)) > 40 else {}
        axes.set_xticks(range(0, len(values), every), labels, **slant)
        return list(range(len(values)))
    if min(values) > 0 and max(values) >= 15 * min(values):
        log_scale(axes, "x", values)
    if len(values) <= 8:
        axes.set_xticks(values, [tick_label(value, max(values)) for value in values])
    return values


def _past_horizon(
    axes: Axes,
    x: list[float],
    settings: list[SettingBoard],
    late: dict[str, list[bool]],
    canvas: Canvas,
) -> list[float]:
    """Hollow markers at the horizon, side by side, for what lies past it. Gives their heights."""
    names = [name for name, where in late.items() if any(where)]
    horizons = np.array([setting.setting.horizon for setting in settings], np.float64)
    figure = axes.get_figure(root=True)
    for place, name in enumerate(names):
        row, column = divmod(place, _ABREAST)
        across = column - (min(len(names) - row * _ABREAST, _ABREAST) - 1) / 2
        shift = offset_copy(axes.transData, figure, 7 * across, -7 * row, "points")
        style = {**canvas.styles[name], "linestyle": "", "markerfacecolor": "white", "ms": 5.5}
        points = np.column_stack([x, horizons])[late[name]][:: -(-len(x) // _MOST_TICKS)]
        axes.plot(*points.T, **style, transform=shift, clip_on=False)
        axes.update_datalim(points)
    return [height for name in names for height in horizons[late[name]]]


def _theory(
    axes: Axes, x: list[float], settings: list[SettingBoard], measure: Shown
) -> tuple[dict[str, Any], list[float]]:
    bounds = [
        {
            (b.key, b.label): b.value
            for b in s.setting.bounds
            if b.measure == measure and b.value > 0
        }
        for s in settings
    ]
    handles = {}
    for key, label in sorted({bound for found in bounds for bound in found}):
        values = [found.get((key, label), np.nan) for found in bounds]
        number = f"${key.rpartition('_')[2]}$"  # each line is marked with its theorem's number
        style: Any = {"color": "#aaaaaa", "lw": 0.8, "ms": 7, "mfc": "#222222", "mew": 0}
        handles[label] = axes.plot(x, values, marker=number, **style)[0]
    return handles, [value for found in bounds for value in found.values()]


def _shared_log_scale(panels: list[Axes], drawn: list[float]) -> None:
    for axes in panels:
        log_scale(axes, "y", drawn)
        if min(drawn, default=0) > 0:
            margin = max(1.5, (max(drawn) / min(drawn)) ** 0.04)
            axes.set_ylim(min(drawn) / margin, max(drawn) * margin)


def against(board: Board, key: str, measure: Shown, canvas: Canvas) -> Figure | None:
    """One panel for each combination of the other swept keys."""
    requested = {setting.id for setting in board.request.settings if key in setting.swept}
    shown = [setting for setting in board.settings if setting.setting.id in requested]
    others, groups = _panel_keys(shown, key), dict[str, list[SettingBoard]]()
    for setting in shown:
        swept = setting.setting.swept
        title = assignments([(canvas.name(short(o)), swept[o]) for o in others if o in swept])
        groups.setdefault(title, []).append(setting)
    needed = {"convergence_time": "converged", "regret": "regret", "metric": "place"}[measure]
    measured = {
        setting: {
            s.row.title: s
            for s in standings(setting)
            if s.stats[needed] is not None and s.row.title in canvas.styles
        }
        for setting in shown
    }
    if not any(measured.values()):
        return None

    caption = captions_of(shown)
    what, y_label = {
        "regret": ("mean final regret with its 95% interval", "regret"),
        "convergence_time": ("median convergence time with its 95% interval", "rounds"),
        "metric": (f"mean {caption} with its 95% interval ({directions_of(shown)})", caption),
    }[measure]
    figure, found = canvas.panels(
        f"{board.request.scenario}: {what}",
        list(groups),
        canvas.name(short(key)),
        canvas.name(shown[0].measure.title if measure == "metric" else measure, y_label),
    )
    handles: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    drawn: list[float] = []
    for axes, settings in zip(found, groups.values(), strict=False):
        if not any(isinstance(setting.setting.swept[key], str) for setting in settings):
            settings.sort(key=lambda setting: setting.setting.swept[key])
        x = _x_axis(axes, [setting.setting.swept[key] for setting in settings])
        late: dict[str, Any] = {}
        for name in dict.fromkeys(name for setting in settings for name in measured[setting]):
            style = {**canvas.styles[name], "markevery": -(-len(x) // _MOST_TICKS)}
            rows = [measured[setting].get(name) for setting in settings]
            handles[name] = Line2D([], [], **canvas.styles[name])
            value, low, high, never = _series(rows, measure)
            if measure == "regret" and canvas.look.yscale != "linear":
                low, high = log_interval(value, high - value)
            late[name] = (never == 1).tolist()  # those stand side by side at the horizon
            value[never == 1] = np.nan
            axes.plot(x, value, **style)
            axes.vlines(x, low, high, color=style["color"], lw=1)
            if measure == "metric" and (never > 0).any():
                hollow = {**style, "linestyle": "", "markerfacecolor": "white", "markersize": 7}
                axes.plot(np.array(x)[never > 0], value[never > 0], **hollow)
                notes["hollow: some trials never got there"] = _HOLLOW
            drawn += value[np.isfinite(value)].tolist()
            if measure == "convergence_time":
                drawn += low[np.isfinite(value + low)].tolist()
        drawn += (heights := _past_horizon(axes, x, settings, late, canvas))
        if heights and measure != "metric":
            notes["hollow: past the horizon"] = _HOLLOW
        # Bounds on regret are statements about T, and elsewhere would only flatten the picture.
        if measure == "convergence_time" or key == "horizon":
            lines, values = _theory(axes, x, settings, measure)
            notes |= lines
            drawn += values
    # A metric may be negative, or span too little for a logarithm to help.
    is_linear = measure == "metric" and (
        min(drawn) < 0 or max(drawn) < 20 * min(filter(None, drawn), default=1)
    )
    if not is_linear:
        _shared_log_scale(found, drawn)
    canvas.legend(figure, handles | notes)
    return figure
