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


def players_part(info: Any, player: int, players: int, name: str = "info") -> Any:
    """Return a player's part of an info. A lone number or text is the same for all."""
    if isinstance(info, Mapping):
        return {key: players_part(item, player, players, key) for key, item in info.items()}
    is_lone_number = isinstance(info, np.ndarray) and info.ndim == 0
    if is_lone_number or not isinstance(info, list | tuple | np.ndarray):
        return info
    if len(info) != players:
        raise PluginError(
            f"the environment's {name!r} has {len(info)} rows. In a decentralised problem each "
            f"part of an info needs one for each of the {players} players"
        )
    return info[player, ...] if isinstance(info, np.ndarray) else info[player]


def _detached(value: object) -> object:
    """Return a copy, since a row of an array would lead to the other rows."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return value.item()
    return deepcopy(value)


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
            player = make(players_problem, stream(seed, f"policy/{row}"))
            self.players.append(_checked(player))

    def observe(self, info: Mapping[str, Any]) -> None:
        for row, player in enumerate(self.players):
            part = players_part(info, row, len(self.players))
            player.observe({name: _detached(value) for name, value in part.items()})

    def select(self) -> list[Ints]:
        shape = (self.problem.arms,)
        what = "select() returned"
        return [whole_numbers(player.select(), shape, what) for player in self.players]

    def update(self, action: Ints, reward: Floats) -> None:
        for player, plays, rewards in zip(self.players, action, reward, strict=True):
            player.update(plays.copy(), rewards.copy())

    def diagnostics(self) -> dict[str, float]:
        """Return the mean of each diagnostic that all players have."""
        by_player = [checked_numbers(player.diagnostics()) for player in self.players]
        means = {}
        for name in by_player[0]:
            if all(name in diagnostics for diagnostics in by_player):
                means[name] = fmean(diagnostics[name] for diagnostics in by_player)
        return means


def _checked(policy: Policy) -> Policy:
    """Return a new policy, unless its constructor has used one of our names for something else."""
    clash = names.first_clash(policy, names.OF_POLICY_OBJECT)
    if clash:
        raise PolicyError(clash)
    return policy


def policy_for(make: Maker, problem: Problem, seed: int) -> Policy:
    """Make who plays a problem. A policy of the wrong kind for it raises `NotApplicable`."""
    if problem.decentralised:
        policy_class = getattr(make, "func", make)  # a maker may be a `functools.partial`
        if getattr(policy_class, "grouped", False) is True:
            raise NotApplicable("it places the plays of all groups, and these players cannot talk")
        return Team(make, problem, seed)
    policy = _checked(make(problem, stream(seed, "policy")))
    if problem.groups is not None and not policy.grouped:
        raise NotApplicable("the problem has groups of plays, so a policy needs `grouped = True`")
    return policy
