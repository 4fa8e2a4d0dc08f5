"""The best split of some users over the arms, and how far to trust it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capbench.loadtest.fitting import Arm, is_rising
from capbench.loadtest.latency import reward_at
from capbench.loadtest.text import listed
from capbench.worlds.instance import Instance


class Split(NamedTuple):
    """Each arm's users, in the best split and in an even one."""

    arms: Sequence[Arm]
    users: int
    cost: float
    best: list[int]
    even: list[int]

    def rewards(self, action: Sequence[int]) -> list[float]:
        return [reward_at(arm.earned, n) for arm, n in zip(self.arms, action, strict=True)]

    def doubts(self) -> Iterator[str]:
        """Where it leans on loads that were not measured."""
        placed = list(zip(self.arms, self.best, self.even, strict=True))
        edge = [a.name for a, n, _ in placed if n >= max(a.curve) and is_rising(a.curve)]
        below = [arm.name for arm, n, _ in placed if 0 < n < min(arm.curve)]
        beyond = [arm.name for arm, _, n in placed if n > max(arm.curve)]
        for names, text in [
            (edge, "the best split of {} users stops at the highest load measured on {}"),
            (below, "the best split of {} users goes below the lowest load measured on {}"),
            (beyond, "an even split of {} users goes beyond the loads measured on {}"),
        ]:
            if names:
                assumed = "a straight line from 0" if names is below else "no gain beyond"
                yield f"{text.format(self.users, listed(names))}, and assumes {assumed}"


def best_split(arms: Sequence[Arm], users: int, cost: float) -> Split:
    curves = {arm.name: arm.earned for arm in arms}
    best = Instance(curves=curves, plays=users, cost=cost, sigma=0).best_action.tolist()
    even = [users // len(arms) + (k < users % len(arms)) for k in range(len(arms))]
    return Split(arms, users, cost, best, even)
