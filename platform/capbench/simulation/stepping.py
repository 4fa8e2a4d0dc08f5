"""The stepped loop over rounds, for any policy in any world."""

import reprlib

from capbench.common.values import Ints
from capbench.compiling.clock import CLOCK, ROUND
from capbench.contracts.policy import Policy
from capbench.errors import PolicyError
from capbench.simulation.bandit import Bandit
from capbench.simulation.checking import checked_numbers, whole_numbers

# A settled policy is asked for this many rounds more, and again after some later changes of arms.
# If it moved, the closed form for the other rounds would be wrong.
_WATCHED_ROUNDS, _WATCHED_CHANGES, _ROUNDS_AFTER_A_CHANGE = 2000, 10, 200


class Stepper:
    """Calls a policy from Python.

    Attributes:
        diagnostics: those of the round in which the policy settled, once it has.
    """

    def __init__(self, policy: Policy, bandit: Bandit) -> None:
        self._policy, self._bandit = policy, bandit
        self.diagnostics: dict[str, float] | None = None
        self._promise: list[int] | None = None
        self._settled_in = self._watched_until = 0
        self._changes_to_watch = _WATCHED_CHANGES

    def play(self, until: int) -> None:
        """Play up to a round."""
        policy, bandit, position = self._policy, self._bandit, CLOCK.position
        shape, t = bandit.problem.shape, bandit.round
        has_bounds = getattr(policy.capacity_bounds, "__func__", None) is not Policy.capacity_bounds
        speaks = not bandit.is_compiled or bandit.info() is not None
        while t < until:
            if self._promise and t >= self._watched_until and bandit.is_compiled and policy.settled:
                t = self._hold(until)
                continue
            t = position[ROUND] = t + 1
            if speaks and (info := bandit.info()) is not None:
                policy.observe(info)
            settled = policy.settled
            action = whole_numbers(policy.select(), shape, "select() returned")
            if settled or self._promise:
                self._play_settled(t, settled, action, has_bounds)
                continue
            policy.update(action, bandit.step(action))
            if has_bounds:
                bandit.record_bounds(policy.capacity_bounds())

    def _play_settled(self, t: int, settled: object, action: Ints, has_bounds: bool) -> None:
        """Its bounds and diagnostics stay those of its first settled round."""
        policy, bandit, wanted = self._policy, self._bandit, action.tolist()
        if callable(settled):
            raise PolicyError("settled must be an attribute or property, not a method")
        if self._promise not in (None, wanted):
            raise PolicyError(
                f"select() returned {reprlib.repr(wanted)}, but the policy was settled on "
                f"{reprlib.repr(self._promise)} in round {self._settled_in}. Set `settled` only "
                "once the action can never change, and give any other flag another name"
            )
        reward = bandit.step(action)
        if self._promise is None:
            self._promise, self._settled_in, self._watched_until = wanted, t, t + _WATCHED_ROUNDS
            if has_bounds:
                bandit.record_bounds(policy.capacity_bounds())
            self.diagnostics = checked_numbers(policy.diagnostics())
        else:
            bandit.repeat_bounds()
        policy.update(action, reward)

    def _hold(self, until: int) -> int:
        if self._bandit.hold(until, stop_at_change=self._changes_to_watch > 0):
            self._changes_to_watch -= 1
            self._watched_until = self._bandit.round + _ROUNDS_AFTER_A_CHANGE
        return self._bandit.round
