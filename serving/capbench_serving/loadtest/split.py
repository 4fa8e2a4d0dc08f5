"""The best split of some users over the arms, how far to trust it, and both as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from capbench import Instance
from capbench_serving.loadtest.fitting import Arm, is_rising, latency_at, reward_at
from capbench_serving.tables.text import listed, printable


class Split(NamedTuple):
    """Each arm's users in the best split."""

    arms: Sequence[Arm]
    users: int
    cost: float
    best: list[int]

    def doubts(self) -> Iterator[str]:
        """Where it leans on loads that were not measured."""
        placed = list(zip(self.arms, self.best, strict=True))
        start = f"the best split of {self.users} users"
        open_ended = (a for a, n in placed if n >= max(a.means) and a.failing is None)
        if edge := [arm.name for arm in open_ended if is_rising(arm.means)]:
            yield f"{start} stops at the highest load measured on {listed(edge)}"
        if below := [arm.name for arm, n in placed if 0 < n < round(min(arm.means))]:
            yield f"{start} goes below the lowest load measured on {listed(below)}"


def best_split(arms: Sequence[Arm], users: int, cost: float) -> Split:
    curves = {arm.name: arm.earned for arm in arms}
    best = Instance(curves=curves, plays=users, cost=cost, sigma=0).best_action.tolist()
    return Split(arms, users, cost, best)


def figure(value: float) -> str:
    return f"{value:.2f}" if 10 <= abs(value) < 1e9 else f"{value:#.4g}" if value else "0"


def aligned(rows: Sequence[Sequence[str]]) -> str:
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
        rows.append((arm.name, str(arm.capacity), figure(arm.utility), goodness))
    return aligned(rows)


def split_table(split: Split, reward_name: str, latency_name: str, target: float | None) -> str:
    rewards = [reward_at(arm.earned, n) for arm, n in zip(split.arms, split.best, strict=True)]
    rows = [("arm", "users", reward_name, latency_name)]
    for arm, users, reward in zip(split.arms, split.best, rewards, strict=True):
        latency = figure(latency_at(arm.latency, users)) if users and arm.latency else "-"
        rows.append((arm.name, f"{users:,}", figure(reward), latency if latency_name else ""))
    total, left = sum(rewards), split.users - sum(split.best)
    rows.append(("total", f"{sum(split.best):,}", figure(total), ""))
    terms = f" with {printable(latency_name)} at most {target:g}" if target is not None else ""
    terms += f" at a cost of {split.cost:g} each" if split.cost else ""
    lines = [f"The best split of {split.users:,} users{terms}:", aligned(rows)]
    if left:
        why = "miss the target or add no throughput" if target is not None else "add no throughput"
        why = f"fail, {why}" if any(arm.failing for arm in split.arms) else why
        why += " beyond their cost" if split.cost else ""
        lines.append(f"{left:,} of the users cannot be placed: on any arm they would {why}.")
    return "\n".join(lines)
