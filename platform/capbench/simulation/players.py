"""Who plays a problem: one policy, or one for each row that sees only that row."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from capbench.common.streams import stream
from capbench.common.values import Floats, Ints
from capbench.contracts.policy import Policy, Problem
from capbench.errors import NotApplicable, PluginError
from capbench.simulation.checking import checked_numbers, whole_numbers

Maker = Callable[[Problem, np.random.Generator], Policy]


def own_row(info: Any, player: int, players: int, name: str = "info") -> Any:
    """A player's part of an info. A lone number or text is the same for all."""
    if isinstance(info, Mapping):
        return {key: own_row(item, player, players, key) for key, item in info.items()}
    if not isinstance(info, list | tuple | np.ndarray) or getattr(info, "shape", None) == ():
        return info
    if len(info) != players:
        raise PluginError(
            f"the environment's {name!r} has {len(info)} rows. In a decentralised problem each "
            f"part of an info needs one for each of the {players} players"
        )
    return info[player, ...] if isinstance(info, np.ndarray) else info[player]


def _apart(value: Any) -> Any:
    """A copy, since a row of an array would lead to the other rows."""
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else deepcopy(value)


class Team(Policy):
    """The players of a decentralised problem. Each is handed only copies of its own rows."""

    def __init__(self, make: Maker, problem: Problem, seed: int) -> None:
        self.problem, groups = problem, problem.groups or ()
        one = {"groups": None, "scarce": False, "players": len(groups)}
        self.players = [
            make(
                replace(problem, plays=plays, player=row, extra=deepcopy(problem.extra), **one),  # type: ignore[arg-type]
                stream(seed, f"policy/{row}"),
            )
            for row, plays in enumerate(groups)
        ]

    def observe(self, info: Mapping[str, Any]) -> None:
        for row, player in enumerate(self.players):
            own = own_row(info, row, len(self.players))
            player.observe({name: _apart(value) for name, value in own.items()})

    def select(self) -> list[Ints]:
        shape = (self.problem.arms,)
        return [whole_numbers(each.select(), shape, "select() returned") for each in self.players]

    def update(self, action: Ints, reward: Floats) -> None:
        for player, plays, rewards in zip(self.players, action, reward, strict=True):
            player.update(plays.copy(), rewards.copy())

    def diagnostics(self) -> dict[str, float]:
        """The mean over the players."""
        each = [checked_numbers(player.diagnostics()) for player in self.players]
        shared = [name for name in each[0] if all(name in own for own in each)]
        return {name: fmean(own[name] for own in each) for name in shared}


def policy_for(make: Maker, problem: Problem, seed: int) -> Policy:
    """Raises `NotApplicable` unless the policy is of the kind that the problem needs."""
    if problem.decentralised:
        if getattr(getattr(make, "func", make), "grouped", False) is True:
            raise NotApplicable("it places the plays of all groups, and these players cannot talk")
        return Team(make, problem, seed)
    policy = make(problem, stream(seed, "policy"))
    if problem.groups is not None and policy.grouped is not True:
        raise NotApplicable("the problem has groups of plays, so a policy needs `grouped = True`")
    return policy
