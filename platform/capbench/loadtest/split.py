"""The best split of some users over the arms, how far to trust it, and both as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from capbench.loadtest.fitting import Arm, is_rising, latency_at, reward_at
from capbench.loadtest.text import listed, printable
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


def _figure(value: float) -> str:
    return f"{value:.2f}" if 10 <= abs(value) < 1e9 else f"{value:#.4g}" if value else "0"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """One line an arm however narrow the terminal, so that no name or number is cut."""
    rows = [[*map(printable, row)] for row in rows]
    first, *others = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join(
            [name + " " * (first - cell_len(name)), *map(str.rjust, numbers, others)]
        ).rstrip()
        for name, *numbers in rows
    )


def fit_table(arms: Sequence[Arm]) -> str:
    rows = [("arm", "capacity", "utility", "R²")]
    for arm in arms:
        goodness = "-" if arm.r_squared is None else f"{arm.r_squared:.3f}"
        rows.append((arm.name, str(arm.capacity), _figure(arm.utility), goodness))
    return _table(rows)


def split_table(split: Split, reward_name: str, latency_name: str, target: float | None) -> str:
    rewards, even = split.rewards(split.best), sum(split.rewards(split.even))
    rows = [("arm", "users", reward_name, latency_name)]
    for arm, users, reward in zip(split.arms, split.best, rewards, strict=True):
        latency = _figure(latency_at(arm.latency, users)) if users and arm.latency else "-"
        rows.append((arm.name, f"{users:,}", _figure(reward), latency if latency_name else ""))
    total, left = sum(rewards), split.users - sum(split.best)
    rows.append(("total", f"{sum(split.best):,}", _figure(total), ""))
    terms = f" with {printable(latency_name)} at most {target:g}" if target is not None else ""
    terms += f" at a cost of {split.cost:g} each" if split.cost else ""
    lines = [f"The best split of {split.users:,} users{terms}:", _table(rows)]
    ours, theirs = total - split.cost * sum(split.best), even - split.cost * split.users
    gain = f", so the gain is {ours / theirs - 1:.1%}" if theirs > 0 else ""
    gain += " after the cost" if gain and split.cost else ""
    lines.append(f"An even split gives {_figure(even)}{gain}.")
    pairs = zip(split.arms, split.even, strict=True)
    if missed := sum(reward_at(arm.earned, n) == 0 < reward_at(arm.curve, n) for arm, n in pairs):
        lines[-1] += f" It misses the target on {missed:,} of the {len(split.arms):,} arms."
    if left:
        why = "miss the target or add no throughput" if target is not None else "add no throughput"
        why += " beyond their cost" if split.cost else ""
        lines.append(f"{left:,} of the users cannot be placed: on any arm they would {why}.")
    return "\n".join(lines)
