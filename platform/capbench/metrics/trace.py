"""What a metric measures."""

from dataclasses import dataclass

from capbench.common.values import Floats, Ints
from capbench.contracts.environment import Environment
from capbench.worlds.instance import Instance


@dataclass(frozen=True, kw_only=True, eq=False)
class Trace:
    """A whole trial. A metric is a function of it.

    It has every round, even those after the policy settled on one action for good.

    Attributes:
        actions: the plays that were applied, by round and arm. It is read-only.
        rewards: what the policy saw, or would have seen, likewise.
        instance: the `Instance`, or the `Environment` as it stands after the last round.
        overload, moves: the values of the metrics of those names. A metric that needs nothing else
            may set its attribute ``needs_rounds`` to False. It then suits any horizon, and gets
            None for the three attributes above.
    """

    actions: Ints
    rewards: Floats
    instance: Instance | Environment
    overload: float | None = None
    moves: float | None = None
