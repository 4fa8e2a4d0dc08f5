"""Two policies, seed by seed."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from capbench_tracking.boards import statistics
from capbench_tracking.boards.board import Board, Row, SettingBoard
from capbench_tracking.boards.places import places
from capbench_tracking.boards.reading import check_labels
from capbench_tracking.boards.sign_flips import flip_p_value
from capbench_tracking.errors import InputError

_COMPARISON = [
    *("scenario", "setting", "setting_id", "a", "b", "seeds", "regret_a", "regret_b"),
    *("difference", "difference_low", "difference_high", "p_value", "better", "note"),
    *("outdated_a", "outdated_b", "metric", "mean_a", "mean_b"),
    *("seeds_won_a", "seeds_won_b", "flip_p_value", "clearly_better", "seeds_to_narrow"),
    "metric_name",
]


def row_named(setting: SettingBoard, name: str) -> Row | None:
    rows = [row for row in setting.rows if name in (row.name, row.title)]
    rows = rows or [row for row in setting.rows if row.policy.label == name]
    if len(rows) > 1:
        raise InputError(
            f"{name!r} could be {' or '.join(repr(row.name) for row in rows)}: name one"
        )
    return rows[0] if rows else None


def compare(boards: Sequence[Board], a: str, b: str) -> pd.DataFrame:
    """The paired difference A − B in the measure, on each setting that has either."""
    check_labels(boards, [a, b])
    records = []
    for setting in (setting for board in boards for setting in board.settings):
        rows = [row_named(setting, a), row_named(setting, b)]
        record: dict[str, Any] = {
            "scenario": setting.scenario,
            "setting": setting.setting.name,
            "a": a,
            "b": b,
        }
        record["setting_id"], record["metric"] = setting.setting.id, setting.measure.column
        record["metric_name"] = setting.measure.caption
        record["outdated_a"], record["outdated_b"] = (bool(row and row.outdated) for row in rows)
        problems = [
            f"{name}: {setting.problem(row) if row else 'not run here'}"
            for name, row in zip((a, b), rows, strict=True)
            if row is None or setting.problem(row)
        ]
        if problems:
            if any(rows):
                records.append({**record, "note": "; ".join(problems)})
            continue
        records.append(record | _figures(setting, [row for row in rows if row], a, b))
    counts = ("seeds", "seeds_won_a", "seeds_won_b", "seeds_to_narrow")
    return pd.DataFrame(records, columns=_COMPARISON).astype(dict.fromkeys(counts, "Int64"))


def _figures(setting: SettingBoard, rows: list[Row], a: str, b: str) -> dict[str, Any]:
    first, second = map(setting.values, rows)
    difference, scores = statistics.differences(first, second), setting.scores(rows)
    mean, half = float(difference.mean()), float(statistics.half_width(difference))
    p_value, lead = flip_p_value(difference), statistics.differences(*scores[::-1])
    place, _ = places(scores)
    better = None if place.best < place.worst else a if place.best == 1 else b
    return {
        "seeds": len(difference),
        "regret_a": rows[0].column("regret").mean(),
        "regret_b": rows[1].column("regret").mean(),
        "mean_a": first.mean(),
        "mean_b": second.mean(),
        "difference": mean,
        "difference_low": mean - half,
        "difference_high": mean + half,
        "p_value": p_value if len(difference) > 1 else None,
        "better": better,
        "seeds_won_a": (lead > 0).sum(),
        "seeds_won_b": (lead < 0).sum(),
        "flip_p_value": p_value,
        "clearly_better": better,
        "seeds_to_narrow": place.seeds,
    }
