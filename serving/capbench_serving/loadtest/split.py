"""The best split of some users over the arms, how far to trust it, and both as text."""

from collections.abc import Sequence
from typing import NamedTuple

from capbench import Instance
from capbench_serving.loadtest.curves import is_rising, latency_at, reward_at
from capbench_serving.loadtest.fitting import Arm
from capbench_serving.loadtest.printing import aligned, number_text
from capbench_serving.tables.text import listed, printable


class Split(NamedTuple):
    """The best way to place at most `users` on the arms, if each user has a `cost`."""

    arms: Sequence[Arm]
    users: int
    cost: float
    allocation: list[int]

    def doubts(self) -> list[str]:
        """Return warnings about where it leans on loads that were not measured."""
        at_the_edge = []
        below_measured = []
        for arm, users in zip(self.arms, self.allocation, strict=True):
            if users >= max(arm.means) and arm.failing_load is None and is_rising(arm.means):
                at_the_edge.append(arm.name)
            if 0 < users < round(min(arm.means)):
                below_measured.append(arm.name)
        subject = f"the best split of {self.users} users"
        doubts = []
        if at_the_edge:
            doubts.append(f"{subject} stops at the highest load measured on {listed(at_the_edge)}")
        if below_measured:
            doubts.append(
                f"{subject} goes below the lowest load measured on {listed(below_measured)}"
            )
        return doubts


def best_split(arms: Sequence[Arm], users: int, cost: float) -> Split:
    """Find the split that earns most on the measured curves."""
    curves = {arm.name: arm.earned for arm in arms}
    instance = Instance(curves=curves, plays=users, cost=cost, sigma=0)
    return Split(arms, users, cost, instance.best_action.tolist())


def fit_table(arms: Sequence[Arm]) -> str:
    """Return a table of the fitted capacities."""
    rows = [("arm", "capacity", "utility", "R²")]
    for arm in arms:
        goodness = "-" if arm.r_squared is None else f"{arm.r_squared:.3f}"
        rows.append((arm.name, str(arm.capacity), number_text(arm.utility), goodness))
    return aligned(rows)


def split_table(split: Split, reward_name: str, latency_name: str, target: float | None) -> str:
    """Return a table of each arm's users, reward and latency, with a sentence above it."""
    rows = [("arm", "users", reward_name, latency_name)]
    rewards = []
    for arm, users in zip(split.arms, split.allocation, strict=True):
        reward = reward_at(arm.earned, users)
        rewards.append(reward)
        latency = number_text(latency_at(arm.latency, users)) if users and arm.latency else "-"
        rows.append((arm.name, f"{users:,}", number_text(reward), latency if latency_name else ""))
    placed = sum(split.allocation)
    rows.append(("total", f"{placed:,}", number_text(sum(rewards)), ""))

    title = f"The best split of {split.users:,} users"
    if target is not None:
        title += f" with {printable(latency_name)} at most {target:g}"
    if split.cost:
        title += f" at a cost of {split.cost:g} each"
    lines = [f"{title}:", aligned(rows)]
    if placed < split.users:
        lines.append(_why_users_are_left(split, has_target=target is not None))
    return "\n".join(lines)


def _why_users_are_left(split: Split, has_target: bool) -> str:
    fate = "miss the target or add no throughput" if has_target else "add no throughput"
    if any(arm.failing_load for arm in split.arms):
        fate = f"fail, {fate}"
    if split.cost:
        fate += " beyond their cost"
    left = split.users - sum(split.allocation)
    return f"{left:,} of the users cannot be placed: on any arm they would {fate}."
