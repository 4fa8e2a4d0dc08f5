"""Each arm's state at some rounds of a trial. Its size does not depend on the horizon."""

import numpy as np

from capbench.model.arrays import Floats
from capbench.simulation.ledger import Ledger

_EVERY_ROUND = 2000


class Timeline:
    """The bandit stops at each of `rounds`, and has the state after it noted."""

    def __init__(self, horizon: int) -> None:
        self.rounds = np.arange(1, min(horizon, _EVERY_ROUND) + 1)
        if horizon > _EVERY_ROUND:
            early = np.geomspace(1, horizon, 600, endpoint=False).astype(np.int64)
            self.rounds = np.union1d(early, horizon * np.arange(1, 1001) // 1000)
        self._noted: list[dict[str, Floats]] = []

    def next_stop(self, ledger: Ledger) -> int:
        """Note the present round if it is a stop, and give the next one."""
        book, done = ledger.book[0], len(self._noted)
        if done < len(self.rounds) and book["round"] == self.rounds[done]:
            names = ("played", "lost", "size", "best", "lower", "upper")
            state = {name: ledger.arms[name].astype(np.float64) for name in names}
            if not book["bounded"]:
                state["lower"][:] = state["upper"][:] = np.nan
            state["regret"] = book["banked"] + book["gap"] * book["streak"]
            self._noted.append(state)
        return int(self.rounds[min(len(self._noted), len(self.rounds) - 1)])

    def columns(self, *, has_capacity: bool, is_instance: bool) -> dict[str, Floats]:
        """By round and arm, with NaN for empty; `round` and `regret` are by round alone.

        `plays` is the mean since the round before, and `regret_by_arm` is cumulative.
        """
        noted = {name: np.array([state[name] for state in self._noted]) for name in self._noted[0]}
        spans, empty = np.diff(self.rounds, prepend=0)[:, None], np.full_like(noted["size"], np.nan)
        return {
            "round": self.rounds.astype(np.float64),
            "regret": noted["regret"],
            "plays": np.diff(noted["played"], axis=0, prepend=0) / spans,
            "lower": noted["lower"],
            "upper": noted["upper"],
            "capacity": noted["size"] if has_capacity else empty,
            "best_plays": noted["best"] if is_instance else empty,
            "regret_by_arm": noted["lost"] if is_instance else empty,
        }
