"""Each arm's state at some rounds of a trial. Its size does not depend on the horizon."""

from typing import Any

import numpy as np

from capbench.common.arrays import Floats
from capbench.simulation.bandit import Bandit
from capbench.simulation.trial import by_arm

_EVERY_ROUND = 2000


class Timeline:
    """The bandit stops at each of `rounds`, and has the state after it noted."""

    def __init__(self, horizon: int) -> None:
        self.rounds = np.arange(1, min(horizon, _EVERY_ROUND) + 1)
        if horizon > _EVERY_ROUND:
            early = np.geomspace(1, horizon, 600, endpoint=False).astype(np.int64)
            self.rounds = np.union1d(early, horizon * np.arange(1, 1001) // 1000)
        self._noted: list[dict[str, Any]] = []

    def note(self, bandit: Bandit) -> None:
        """Take the state after the next of `rounds`."""
        ledger, arms = bandit.ledger, by_arm(bandit)
        lost = ledger.lost.copy() if len(ledger.lost) else np.full(len(ledger.played), np.nan)
        state = {name: arms[name] for name in ("lower", "upper", "capacity", "best_plays")}
        self._noted.append(
            {"regret": bandit.regret, "plays": ledger.played.copy(), **state, "regret_by_arm": lost}
        )

    def columns(self) -> dict[str, Floats]:
        """By round and arm, with NaN for empty; `round` and `regret` are by round alone.

        `plays` is the mean since the round before, and `regret_by_arm` is cumulative.
        """
        noted = {n: np.array([state[n] for state in self._noted], float) for n in self._noted[0]}
        spans = np.diff(self.rounds, prepend=0)[:, None]
        noted["plays"] = np.diff(noted["plays"], axis=0, prepend=0) / spans
        return {"round": self.rounds.astype(np.float64), **noted}
