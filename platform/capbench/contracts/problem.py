"""What a policy is told."""

from dataclasses import dataclass

from capbench.common import limits
from capbench.common.values import one_of, real, set_checked, whole
from capbench.errors import FieldError

REWARDS = ("additive", "per-play")


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that a policy knows about an instance.

    Attributes:
        arms: K, the number of arms.
        plays: N, the most plays that one action may use.
        horizon: T, the number of rounds.
        cost: c, what one play costs.
        sigma: the standard deviation of the noise, as far as the policy is told.
        scarce: a promise that the plays cover the total capacity, N ≥ M.
        reward: ``"additive"`` for min(a, m)·μ + ε, or ``"per-play"`` for min(a, m)·(μ + ε).
    """

    arms: int
    plays: int
    horizon: int
    cost: float = 0.0
    sigma: float
    scarce: bool = False
    reward: str = "additive"

    def __post_init__(self) -> None:
        if self.scarce not in (True, False):
            raise FieldError("scarce", f"must be True or False, not {self.scarce!r}")
        set_checked(
            self,
            arms=whole("arms", self.arms, 1, limits.ARMS),
            plays=whole("plays", self.plays, 1, limits.PLAYS),
            horizon=whole("horizon", self.horizon, 1, limits.HORIZON),
            cost=real("cost", self.cost, 0),
            sigma=real("sigma", self.sigma, 0),
            scarce=bool(self.scarce),
            reward=one_of("reward", self.reward, REWARDS),
        )
        if self.scarce and self.plays < self.arms:
            raise FieldError(
                "scarce",
                f"promises plays for all capacity, so it needs at least {self.arms} plays "
                f"for {self.arms} arms, not {self.plays}",
            )
