"""What one trial measured: at its end, and for a replay, arm by arm over time."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

from capbench.common.values import Floats, Ints, Records
from capbench.contracts.compiled_environment import CompiledEnvironment
from capbench.contracts.environment import Environment
from capbench.simulation.bandit import Bandit
from capbench.worlds.instance import Instance
from capbench_tracking.measures import ARM_ROW, MEASURES

Columns = dict[str, np.ndarray[Any, np.dtype[Any]]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Trial:
    """The result of one policy on one instance with one seed. None stands for empty.

    Attributes:
        measures: each measure by its column's name, such as ``regret`` and ``convergence_time``.
            They are attributes too, but for an environment's own.
        diagnostics: what the policy's ``diagnostics()`` returned.
        actions: with ``trace=True``, the plays by round and arm.
        rewards: with ``trace=True``, the rewards by round and arm.
    """

    measures: dict[str, Any]
    diagnostics: dict[str, float]
    actions: Ints | None
    rewards: Floats | None
    _bandit: Bandit
    _world: Instance | Environment

    if TYPE_CHECKING:  # the properties that are added below

        def __getattr__(self, measure: str) -> Any: ...

    def __repr__(self) -> str:
        shown = {**self.measures, "diagnostics": self.diagnostics}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    @property
    def rounds(self) -> Columns:
        """Columns ``round, regret, value, lower, upper`` (bounds summed over arms).

        In any world but a static `Instance` there are also ``best_total, changed_at``.
        """
        names = ["round", "regret", "lower", "upper"]
        if not _is_static(self._world):
            names += ["best_total", "changed_at"]
        return {n: self._bandit.ledger.checkpoints[n].copy() for n in [*names, "value"]}

    @property
    def arms(self) -> Columns:
        """Columns ``arm, capacity, utility, best_plays, lower, upper, convergence_time``.

        They are as they stand at the horizon.
        """
        table = by_arm(self._bandit)
        columns = {name: table[name] for name in ARM_ROW.names or ()}
        if not np.isnan(table["best_plays"]).any():
            columns["best_plays"] = table["best_plays"].astype(np.int64)
        return columns


for _name in (measure.column for measure in MEASURES):
    setattr(Trial, _name, property(lambda trial, name=_name: trial.measures[name]))  # type: ignore[misc]


@lru_cache(maxsize=16)
def _blank_arms(arms: int) -> bytes:
    table = np.full(arms, 0, ARM_ROW)
    table["arm"], table[list(ARM_ROW.names or ())[1:]] = np.arange(arms), np.nan
    return table.tobytes()


def by_arm(bandit: Bandit) -> Records:
    """The table of arms as it stands."""
    ledger, world, arms = bandit.ledger, bandit.world, bandit.problem.arms
    known: dict[str, Any] = {"capacity": ledger.capacity}
    if isinstance(world, CompiledEnvironment):
        known |= {"utility": world.utility, "best_plays": world.best_action}
    if ledger.totals[0]["bounded"]:
        since = np.where(ledger.since > 0, ledger.since, np.nan)
        known |= {"lower": ledger.lower, "upper": ledger.upper, "convergence_time": since}
    table = np.frombuffer(bytearray(_blank_arms(arms)), ARM_ROW)
    for name, values in known.items():
        if np.shape(values) == (arms,):
            table[name] = values
    return table


def tables_of(trial: Trial) -> tuple[bytes, bytes]:
    """The rows of its rounds and of its arms, in a form that is quick to send."""
    rounds = trial._bandit.ledger.checkpoints
    if _is_static(trial._world):
        rounds["best_total"] = np.nan  # it would say no more than `best_value` does
    return rounds.tobytes(), by_arm(trial._bandit).tobytes()


def _is_static(world: Instance | Environment) -> TypeGuard[Instance]:
    return isinstance(world, Instance) and world._is_static


def trial_of(
    bandit: Bandit,
    world: Instance | Environment,
    seconds: float,
    own: dict[str, Any],
    diagnostics: dict[str, float],
) -> Trial:
    """What a bandit has measured, once it has been played to its end. `own` are the world's."""
    ledger, totals = bandit.ledger, bandit.finish()
    best_total = float(ledger.checkpoints[-1]["best_total"])
    totals["best_value"] = best_total / bandit.end
    if _is_static(world):  # as `Instance.best_value` rounds it
        totals["best_value"] = world._value_of(cast(Any, bandit.world).best_action)
    totals |= {"regret": bandit.regret, "total_value": bandit.value, "seconds": seconds}
    is_traced, shape = len(ledger.actions) > 0, (-1, *bandit.problem.shape)
    return Trial(
        measures={measure.column: measure.of(totals) for measure in MEASURES} | own,
        diagnostics=diagnostics,
        actions=ledger.actions.reshape(shape) if is_traced else None,
        rewards=ledger.rewards.reshape(shape) if is_traced else None,
        _bandit=bandit,
        _world=world,
    )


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
        state = {name: arms[name].copy() for name in ("lower", "upper", "capacity", "best_plays")}
        totals = {"regret": bandit.regret, "value": bandit.value}
        self._noted.append(
            {**totals, "plays": ledger.played.copy(), **state, "regret_by_arm": lost}
        )

    def columns(self) -> dict[str, Floats]:
        """By round and arm, with NaN for empty; `round`, `regret` and `value` are by round alone.

        `plays` is the mean since the round before, and `regret_by_arm` is cumulative.
        """
        noted = {n: np.array([state[n] for state in self._noted], float) for n in self._noted[0]}
        spans = np.diff(self.rounds, prepend=0)[:, None]
        noted["plays"] = np.diff(noted["plays"], axis=0, prepend=0) / spans
        return {"round": self.rounds.astype(np.float64), **noted}
