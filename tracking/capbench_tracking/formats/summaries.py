"""Sheets over several settings: overall, policies × settings, a comparison, a run's end."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from capbench_tracking.boards import statistics
from capbench_tracking.boards.board import OLD_CODE, Board, SettingBoard
from capbench_tracking.boards.overall import Overall, overall
from capbench_tracking.boards.places import TOO_FEW_SEEDS, round_seeds
from capbench_tracking.boards.ranked_by import captions_of, directions_of
from capbench_tracking.boards.sign_flips import LEAST_SEEDS
from capbench_tracking.boards.standings import Standing, shortlist, standings
from capbench_tracking.formats.leaderboard import format_of, more_rows, setting_sheet, tuned_notes
from capbench_tracking.formats.print_names import name_of, row_names, setting_names
from capbench_tracking.formats.printed import Printed
from capbench_tracking.formats.sheets import (
    Sheet,
    column_format,
    interval,
    number,
    seeds_counted,
    span,
)
from capbench_tracking.measures import METRICS, Measure

_END_ROWS, _END_SETTINGS = 20, 12  # the most that the end of a run prints
_MOST_NOTES = 10
_MATRIX_WIDTH = 84  # the characters of small type that fit a page of LaTeX's article


def overall_sheet(
    found: Overall, title: str = "Overall", only: Collection[str] | None = None
) -> Sheet:
    """The table across settings."""
    rows = [
        {
            "place": str(row.place),
            "policy": row.policy + OLD_CODE if row.outdated else row.policy,
            "mean place": f"{row.mean_place:.2f}",
            "range": span(row.mean_place_best, row.mean_place_worst, 2),
            "clear wins": f"{row.clear_wins} of {row.settings}",
            "regret ratio": number(row.regret_ratio),
        }
        for row in found.table.itertuples()
    ]
    shown = [row for row in rows if only is None or row["policy"] in only]
    hidden = len(rows) - len(shown)
    notes = [*found.notes, more_rows(hidden)] if hidden else [*found.notes]
    header = ["place", "policy", "mean place", "range", "clear wins", "regret ratio"]
    header = header if found.table["regret_ratio"].notna().any() else header[:-1]
    return Sheet(title, header, shown, notes, ["policy"], key="overall")


def unranked(boards: Sequence[Board]) -> dict[str, str]:
    """By title, where and why a policy is not ranked. It names the first such setting."""
    found: dict[str, list[tuple[str, str]]] = {}
    for setting in (setting for board in boards for setting in board.settings):
        for standing in standings(setting):
            if why := standing.stats["note"]:
                found.setdefault(standing.row.title, []).append((setting.setting.name, why))
    return {
        title: f"{title} is not ranked on {name}{f' and {len(rest)} more' if rest else ''}: "
        + why[:300]
        for title, ((name, why), *rest) in found.items()
    }


def scenario_sheet(board: Board, only: Collection[str] | None = None) -> Sheet:
    """A scenario in one table, with a row also for each policy that is not ranked."""
    if len(board.settings) == 1:
        return setting_sheet(board.settings[0], only)
    title = f"{board.request.scenario}: overall, on {len(board.settings):,} settings"
    sheet = overall_sheet(overall([board]), title, only)
    troubled = {name: why for name, why in unranked([board]).items() if not only or name in only}
    placed = {row["policy"] for row in sheet.rows}
    sheet.rows.extend({"policy": name} for name in troubled if name not in placed)
    sheet.notes.extend(list(troubled.values())[:_MOST_NOTES])
    return sheet


def leaderboard_sheets(boards: Sequence[Board], only: Collection[str] | None = None) -> list[Sheet]:
    """Every setting's leaderboard, then the overall table if there are several."""
    sheets = [setting_sheet(setting, only) for board in boards for setting in board.settings]
    return [*sheets, overall_sheet(overall(boards), only=only)] if len(sheets) > 1 else sheets


def end_of_run(boards: Sequence[Board]) -> list[Sheet]:
    """The leaderboards, cut to what can be read in a terminal."""
    only = set[str]().union(*(shortlist([board], _END_ROWS) for board in boards))
    if sum(len(board.settings) for board in boards) <= _END_SETTINGS:
        return leaderboard_sheets(boards, only)
    sheets = [scenario_sheet(board, only) for board in boards]
    if len(boards) > 1:
        sheets.append(overall_sheet(overall(boards), only=only))
    sheets[-1].notes.append("`capbench leaderboard` has a table for each setting.")
    return sheets


def _matrix_column(setting: SettingBoard) -> Iterator[tuple[Standing, str]]:
    written = format_of([setting.values(row) for row in setting.ranked])
    for standing in filter(lambda standing: standing.stats["place"], standings(setting)):
        values, stats = setting.values(standing.row), standing.stats
        cell = ">=" if standing.measured and standing.measured.never else ""
        cell += written(values.mean())
        if len(values) > 1:
            cell += f" ± {written(statistics.half_width(values))}"
        may_be_first = stats["place_best"] == 1 and stats["place"] != 1
        yield standing, cell + "†" if may_be_first and not setting.has_too_few_seeds else cell


def _headings_for(word: str, board: Board) -> list[str]:
    """Return the headings that a key of `print` renames. One name never goes to two columns."""
    column = METRICS + word
    is_a_measure = any(column in setting.metric_columns for setting in board.settings)
    if is_a_measure and Measure(column).title == word:
        return [column]
    return [word]


def for_print(sheets: Sequence[Sheet], boards: Sequence[Board]) -> list[Sheet]:
    """With the names that their rows, settings and columns have in print."""
    names: dict[str, str] = {}
    for board in boards:
        own = setting_names(board)
        names |= own | {
            setting.title: Printed.of(f"{setting.scenario}: ", own[setting.setting.name])
            for setting in board.settings
            if setting.setting.name in own
        }
        for word in board.request.printed:
            names |= dict.fromkeys(_headings_for(word, board), name_of(board, word))
    names |= row_names(boards)
    return [replace(sheet, printed={**names, **sheet.printed}) for sheet in sheets]


def _measures_by_column(settings: Sequence[SettingBoard], columns: Sequence[str]) -> list[str]:
    """Return notes that say which columns have which measure, unless all have the same."""
    by_caption: dict[str, list[str]] = {}
    for setting, column in zip(settings, columns, strict=True):
        by_caption.setdefault(setting.measure.caption, []).append(column.strip())
    if len(by_caption) == 1:
        return []
    return [f"By {caption}: {'; '.join(names)}." for caption, names in by_caption.items()]


def matrix_sheet(boards: Sequence[Board]) -> Sheet:
    """Policies × settings, as a paper prints it."""
    settings = [setting for board in boards for setting in board.settings]
    placed = [row["policy"] for row in overall_sheet(overall(boards)).rows]
    every = [row for board in boards for row in board.rows]
    asked = [r.title for name in boards[0].selection.policies for r in every if name in r.names]
    titles = list(dict.fromkeys([*asked, *placed, *(row.title for row in every)]))
    rows, best, header = [{"policy": title} for title in titles], set(), ["policy"]
    for setting in settings:
        name = setting.setting.name if len(boards) == 1 < len(settings) else setting.title
        header.append(f"{name} " if name in header else name)
        for standing, cell in _matrix_column(setting):
            rows[titles.index(standing.row.title)][header[-1]] = cell
            if standing.stats["place"] == 1:
                best.add((titles.index(standing.row.title), header[-1]))
    widths = {name: 2 + max(len(name), *(len(r.get(name, "")) for r in rows)) for name in header}
    parts = [["policy", header[1]]]
    for name in header[2:]:
        if sum(map(widths.__getitem__, [*parts[-1], name])) > _MATRIX_WIDTH:
            parts.append(["policy"])
        parts[-1].append(name)
    counts = sorted({len(setting.seeds) for setting in settings})
    seeds = seeds_counted(counts[0], counts[-1])
    cells = "Each cell has the mean" + (" ± half its 95% interval" if counts[-1] > 1 else "")
    notes = [f"{cells}. The best is marked; {directions_of(settings)}."]
    notes += _measures_by_column(settings, header[1:])
    if any(cell.endswith("†") for row in rows for name, cell in row.items() if name != "policy"):
        notes.append("† The paired tests leave first place open to it.")
    if any(setting.has_too_few_seeds for setting in settings):
        notes.append(TOO_FEW_SEEDS)
    if any(len(row) < len(header) for row in rows):
        notes.append("A dash: it was not run there, or is not ranked.")
    # A policy that was tuned on each setting apart has its values in those settings' tables.
    notes += tuned_notes(row for row in every if not row.policy.settings)
    title = f"Mean {captions_of(settings)} over {seeds}"
    sheet = Sheet(title, header, rows, notes, ["policy"], tuple(parts), frozenset(best))
    request, keys = boards[0].request, boards[0].request.swept_keys
    heads = {s.name: str(s.swept[key]) for s in request.settings for key in keys if key in s.swept}
    if len(boards) == len(keys) == 1 and len({heads.get(name) for name in header}) == len(header):
        sheet = replace(sheet, printed=heads, spanning=name_of(boards[0], keys[0]))
    return replace(sheet, key=request.scenario if len(boards) == 1 else "results")


def comparison_sheet(table: pd.DataFrame) -> Sheet:
    """The table of `compare`."""
    a, b = table["a"].iloc[0], table["b"].iloc[0]
    rows, notes = [], []
    halves = table["difference_high"] - table["difference"]
    written = column_format(zip(table["difference"], halves, strict=True))
    for row in table.itertuples():
        setting = (
            row.setting if table["scenario"].nunique() == 1 else f"{row.scenario}: {row.setting}"
        )
        rows.append({"setting": setting})
        if pd.notna(row.note):
            notes.append(f"{setting}: {row.note[:300]}")
            continue
        rows[-1] |= {
            "A - B": written(row.difference),
            "95% interval": interval(row.difference_low, row.difference_high, written),
            "better": {a: "A", b: "B"}.get(row.clearly_better, "open"),
            "seeds": f"{row.seeds:,}",
            "A": written(row.mean_a),
            "B": written(row.mean_b),
            "p": f"{row.flip_p_value:.2g}" if row.flip_p_value > 1e-99 else "<1e-99",
            "won by A": f"{row.seeds_won_a:,}",
            "by B": f"{row.seeds_won_b:,}",
        }
    main = ["setting", "A - B", "95% interval", "better"]
    more = ["seeds", "won by A", "by B", "A", "B", "p"]
    if (table["seeds"] < LEAST_SEEDS).any():
        notes.append(TOO_FEW_SEEDS)
    if needed := round_seeds(table["seeds_to_narrow"].dropna().tolist()):
        notes.append(f"Where it is open, about {needed:,} seeds would decide.")
    a, b = (
        n + OLD_CODE if table[f"outdated_{side}"].any() else n for side, n in (("a", a), ("b", b))
    )
    metric = " or ".join(table["metric_name"].unique())
    title = f"Paired difference in {metric}: A is {a}, B is {b}"
    return Sheet(
        title, main + more, rows, notes, ["setting"], (main, ["setting", *more]), key=f"{a} {b}"
    )
