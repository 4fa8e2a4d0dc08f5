"""Who plays a problem: one policy, or one for each row that sees only that row."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from capbench.common.streams import stream
from capbench.common.values import Floats, Ints
from capbench.contracts import names
from capbench.contracts.policy import Policy, Problem
from capbench.errors import NotApplicable, PluginError, PolicyError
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
        self.problem = problem
        self.players: list[Policy] = []
        groups = problem.groups or ()
        for row, plays in enumerate(groups):
            players_problem = replace(
                problem,
                plays=plays,
                groups=None,
                scarce=False,
                player=row,
                players=len(groups),
                extra=deepcopy(problem.extra),
            )
            self.players.append(_checked(make(players_problem, stream(seed, f"policy/{row}"))))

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


def _checked(policy: Policy) -> Policy:
    """Return a new policy, unless its constructor has used one of our names for something else."""
    clash = names.first_clash(policy, names.OF_POLICY_OBJECT)
    if clash:
        raise PolicyError(clash)
    return policy


def policy_for(make: Maker, problem: Problem, seed: int) -> Policy:
    """Make who plays a problem. A policy of the wrong kind for it raises `NotApplicable`."""
    if problem.decentralised:
        policy_class = getattr(make, "func", make)
        if getattr(policy_class, "grouped", False) is True:
            raise NotApplicable("it places the plays of all groups, and these players cannot talk")
        return Team(make, problem, seed)
    policy = _checked(make(problem, stream(seed, "policy")))
    if problem.groups is not None and not policy.grouped:
        raise NotApplicable("the problem has groups of plays, so a policy needs `grouped = True`")
    return policy
