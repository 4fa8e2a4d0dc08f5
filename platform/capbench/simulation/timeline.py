"""The state of each arm over time, for the replay of a trial."""

import numpy as np

from capbench.common.values import Floats
from capbench.simulation.arm_table import arm_table
from capbench.simulation.bandit import Bandit

_MOST_ROUNDS_ALL_NOTED = 2000
# A longer trial is noted at rounds that suit both a logarithmic axis and a linear one.
_GEOMETRIC_STOPS = 600
_EVEN_STOPS = 1000


class Timeline:
    """The bandit stops at each of `rounds`, and has the state after it noted."""

    def __init__(self, horizon: int) -> None:
        if horizon <= _MOST_ROUNDS_ALL_NOTED:
            self.rounds = np.arange(1, horizon + 1)
        else:
            geometric = np.geomspace(1, horizon, _GEOMETRIC_STOPS, endpoint=False)
            even = horizon * np.arange(1, _EVEN_STOPS + 1) // _EVEN_STOPS
            self.rounds = np.union1d(geometric.astype(np.int64), even)
        self._states: list[dict[str, float | np.ndarray | None]] = []

    def note(self, bandit: Bandit) -> None:
        """Take the state after the next of `rounds`."""
        ledger = bandit.ledger
        arms = arm_table(bandit)
        is_split_by_arm = len(ledger.lost) > 0
        regret_by_arm = ledger.lost.copy() if is_split_by_arm else np.full(len(arms), np.nan)
        self._states.append(
            {
                "regret": bandit.regret,
                "value": bandit.value,
                "plays": ledger.played.copy(),
                "lower": arms["lower"],
                "upper": arms["upper"],
                "capacity": arms["capacity"],
                "best_plays": arms["best_plays"],
                "regret_by_arm": regret_by_arm,
            }
        )

    def columns(self) -> dict[str, Floats]:
        """Return arrays by round and arm, with NaN for empty.

        `round`, `regret` and `value` are by round alone. `plays` is the mean since the round
        before, and `regret_by_arm` is cumulative.
        """
        columns = {"round": self.rounds.astype(np.float64)}
        for name in self._states[0]:
            columns[name] = np.array([state[name] for state in self._states], float)
        rounds_between = np.diff(self.rounds, prepend=0)
        plays_between = np.diff(columns["plays"], axis=0, prepend=0)
        columns["plays"] = plays_between / rounds_between[:, None]
        return columns
