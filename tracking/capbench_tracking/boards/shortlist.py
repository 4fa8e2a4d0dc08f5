"""The rows to show where there is no room for all."""

from collections import Counter
from collections.abc import Collection, Sequence

from capbench_tracking.boards.board import Board
from capbench_tracking.boards.standings import standings


def _family_of(title: str) -> str:
    """The same for labels that differ only in their parameters, as those of a sweep do."""
    stem, bracket, _ = title.partition("(")
    return stem + bracket


def shortlist(
    boards: Sequence[Board],
    most: int,
    most_of_latest: int = 0,
    among: Collection[str] | None = None,
) -> set[str]:
    """Up to `most` titles, or all of the latest requests' if those are at most `most_of_latest`.

    The latest requests' policies come first. Within those and within the older ones, the best of
    each family comes before the second best of any, so that a sweep does not crowd out the rest.
    """
    shares: dict[str, list[float]] = {}
    for setting in (setting for board in boards for setting in board.settings):
        for place, standing in enumerate(standings(setting), 1):
            if among is None or standing.row.title in among:
                shares.setdefault(standing.row.title, []).append(place / len(setting.rows))
    latest = {r.title for board in boards for r in board.rows if board.is_latest(r)}
    seen, turns = Counter[tuple[bool, str]](), {}
    for title in sorted(shares, key=lambda title: sum(shares[title]) / len(shares[title])):
        group = title not in latest, _family_of(title)
        turns[title] = title not in latest, seen[group]
        seen[group] += 1
    wanted = len(latest & shares.keys())
    room = wanted if most < wanted <= most_of_latest else most
    return set(sorted(turns, key=turns.__getitem__)[:room])
