"""Reading the boards that a command's flags choose."""

from typing import TYPE_CHECKING

from capbench.cli.flags import RankingFlags

if TYPE_CHECKING:
    from capbench_tracking.boards.board import Board


def chosen_boards(scenario: str | None, flags: RankingFlags) -> "list[Board]":
    """Return the boards that `capbench.load` would give for the same arguments."""
    from capbench.api.reading import selection_of, stored_boards
    from capbench_tracking.store.location import Location

    policies = flags.policies or ()
    selection = selection_of(policies, flags.seeds, flags.all, flags.latest, flags.metric)
    _, boards = stored_boards(scenario, Location.of(flags.tracking_uri, flags.project), selection)
    return boards
