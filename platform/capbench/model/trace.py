"""What a metric measures."""

from dataclasses import dataclass, field

from capbench.model.arrays import Floats, Ints
from capbench.model.environment import Environment
from capbench.model.instance import Instance


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """A whole trial, with the rounds after the policy settled. A metric is a function of it.

    Attributes:
        actions: the plays that were applied, by round and arm. It is read-only.
        rewards: what the policy saw, or would have seen, likewise.
        instance: the `Instance`, or the `Environment` as it stands after the last round.
    """

    actions: Ints
    rewards: Floats
    instance: Instance | Environment
    # Counted as the trial goes, so that the built-in metrics need no memory for the rounds.
    _totals: dict[str, float | None] = field(default_factory=dict, repr=False)
