"""Which measure each setting of a board is ranked by, and in which direction."""

from collections.abc import Sequence
from dataclasses import replace

from capbench_tracking.boards.board import Board, SettingBoard, settings_of
from capbench_tracking.errors import check_known
from capbench_tracking.measures import DIAGNOSTICS, METRICS, OUR_PREFIX, REGRET, VALUE, Measure
from capbench_tracking.ranking import RANKABLE, check_unambiguous, without_direction
from capbench_tracking.records import Request


def users_columns(setting: SettingBoard) -> set[str]:
    """Return the columns of a setting's metrics, diagnostics and environment's measures."""
    stored = {column for row in setting.rows for column in row.trials}
    measured = {column for column in stored if column.startswith((METRICS, DIAGNOSTICS))}
    return measured | setting.declarations.columns


def with_measures(
    settings: Sequence[SettingBoard], latest: Request, metric: str | None
) -> list[SettingBoard]:
    """Rank some settings by `metric`, or by the objective of the request `latest`.

    Without either, they are ranked by regret, or by value if any trial has no regret.
    """
    name = metric or latest.objective
    if not name:
        name = VALUE.column if any(map(_lacks_regret, settings)) else REGRET.column
    return [replace(setting, measure=_measure(setting, name, latest)) for setting in settings]


def _lacks_regret(setting: SettingBoard) -> bool:
    """Return whether a trial has a value but no regret, as in a world with no best action."""
    for row in setting.rows:
        if (row.trials["regret"].isna() & row.trials["value"].notna()).any():
            return True
    return False


def _measure(setting: SettingBoard, name: str, latest: Request) -> Measure:
    """Return the measure that a name stands for on one setting."""
    measure = setting.declarations.measure(name)
    if setting.setting not in latest.settings:
        measure = _as_declared_since(measure, name, latest)
    if measure is not REGRET and measure.column in RANKABLE:
        is_shadowed = METRICS + measure.column in users_columns(setting)
        return replace(measure, is_shadowed=True) if is_shadowed else measure
    return measure


def _as_declared_since(measure: Measure, name: str, latest: Request) -> Measure:
    """Give an earlier setting's measure the direction that the scenario has now, if it has one.

    The value keeps its own, since another environment may mean something else by it.
    """
    current = {latest.declarations(setting).measure(name).better for setting in latest.settings}
    if measure.column in RANKABLE or len(current) > 1 or None in current:
        return measure
    return replace(measure, better=current.pop())


def captions_of(settings: Sequence[SettingBoard]) -> str:
    """Name all that some settings are ranked by, for a heading that they share."""
    return " or ".join(dict.fromkeys(setting.measure.caption for setting in settings))


def directions_of(settings: Sequence[SettingBoard]) -> str:
    """Say which way is better on some settings, measure by measure if they differ."""
    measures = [setting.measure for setting in settings]
    if len({measure.better for measure in measures}) == 1:
        return measures[0].direction
    parts = (f"for {measure.caption}, {measure.direction}" for measure in measures)
    return "; ".join(dict.fromkeys(parts))


def check_metric(boards: Sequence[Board], metric: str) -> None:
    """Refuse to rank by a name that is unknown, has two meanings, or has no direction."""
    settings = settings_of(boards)
    columns = {column for setting in settings for column in users_columns(setting)}
    name = without_direction(metric)
    if name.removeprefix(OUR_PREFIX) not in RANKABLE:
        labels = {column.removeprefix(METRICS) for column in columns}
        check_known("there is no measured column", name, {*RANKABLE, *columns, *labels})
    check_unambiguous(name, columns)
    for setting in settings:
        if setting.measure.better is None and setting.measure.column in users_columns(setting):
            raise setting.declarations.no_direction(setting.measure)


def check_objective(board: Board) -> None:
    """Refuse an objective that its trials have shown to have two meanings."""
    for setting in board.settings:
        check_unambiguous(board.request.objective, users_columns(setting))
