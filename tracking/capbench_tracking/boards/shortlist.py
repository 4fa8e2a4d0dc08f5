"""Which rows a table or a figure shows if it has no room for all."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from capbench_tracking.boards.board import Board, settings_of
from capbench_tracking.boards.standings import standings


class _Turn(NamedTuple):
    """When a row gets its turn to be shown. The least comes first."""

    is_from_older_request: bool
    better_rows_in_family: int


def shortlist(
    boards: Sequence[Board],
    most: int,
    most_of_latest: int = 0,
    among: Collection[str] | None = None,
) -> set[str]:
    """Return up to `most` titles, or the latest requests' if those are at most `most_of_latest`.

    The latest requests' policies come first. Within those and within the older ones, the best of
    each family comes before the second best of any, so that a sweep does not crowd out the rest.
    """
    titles = [title for title in _best_first(boards) if among is None or title in among]
    latest: set[str] = set()
    for board in boards:
        latest.update(row.title for row in board.rows if row.is_latest)

    family_sizes: Counter[tuple[bool, str]] = Counter()
    turns = {}
    for title in titles:
        is_older = title not in latest
        family = _family_of(title)
        turns[title] = _Turn(is_older, family_sizes[is_older, family])
        family_sizes[is_older, family] += 1

    latest_count = len(latest.intersection(titles))
    room = latest_count if most < latest_count <= most_of_latest else most
    in_turn = sorted(titles, key=lambda title: turns[title])
    return set(in_turn[:room])


def _best_first(boards: Sequence[Board]) -> list[str]:
    """Return all titles by how far down their settings' boards they stand, on average."""
    depths: dict[str, list[float]] = {}
    for setting in settings_of(boards):
        for position, standing in enumerate(standings(setting), 1):
            depths.setdefault(standing.row.title, []).append(position / len(setting.rows))
    return sorted(depths, key=lambda title: sum(depths[title]) / len(depths[title]))


def _family_of(title: str) -> str:
    """Return a text that is the same for labels that differ only in their parameters."""
    stem, bracket, _ = title.partition("(")
    return stem + bracket
