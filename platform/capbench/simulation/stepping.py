"""The stepped loop over rounds, for any policy in any world."""

import reprlib

from capbench.common.values import Ints
from capbench.compiling.clock import CLOCK, ROUND
from capbench.contracts.names import SETTLED
from capbench.contracts.policy import Policy
from capbench.errors import PolicyError
from capbench.simulation.bandit import Bandit
from capbench.simulation.checking import checked_numbers, whole_numbers

# A settled policy is asked for this many rounds more, and again after some later changes of arms.
# If it moved, the closed form for the other rounds would be wrong.
_WATCHED_ROUNDS = 2000
_WATCHED_CHANGES = 10
_ROUNDS_AFTER_A_CHANGE = 200


class Stepper:
    """Calls a policy from Python.

    Attributes:
        diagnostics: those of the round in which the policy settled, once it has.
    """

    def __init__(self, policy: Policy, bandit: Bandit) -> None:
        self.diagnostics: dict[str, float] | None = None
        self._policy = policy
        self._bandit = bandit
        bounds_function = getattr(policy.capacity_bounds, "__func__", None)
        self._has_bounds = bounds_function is not Policy.capacity_bounds
        self._promise: list[int] | None = None  # the action that it has settled on
        self._settled_in = 0
        self._watched_until = 0
        self._changes_to_watch = _WATCHED_CHANGES

    def play(self, until: int) -> None:
        """Play up to a round."""
        policy = self._policy
        bandit = self._bandit
        shape = bandit.problem.shape
        position = CLOCK.position
        may_have_info = not bandit.is_compiled or bandit.info() is not None
        t = bandit.round
        while t < until:
            if self._promise and t >= self._watched_until and bandit.is_compiled and policy.settled:
                t = self._hold(until)
                continue
            t += 1
            position[ROUND] = t
            info = bandit.info() if may_have_info else None
            if info is not None:
                policy.observe(info)
            settled = policy.settled
            if settled is not False and not SETTLED.accepts(settled):
                raise PolicyError(SETTLED.clash(type(policy).__name__, settled))
            action = whole_numbers(policy.select(), shape, "select() returned")
            if settled or self._promise:
                self._play_settled(t, action)
                continue
            reward = bandit.step(action)
            policy.update(action, reward)
            if self._has_bounds:
                bandit.record_bounds(policy.capacity_bounds())

    def _play_settled(self, t: int, action: Ints) -> None:
        """Play a settled policy's round. Its bounds and diagnostics stay those of the first."""
        wanted = action.tolist()
        if self._promise not in (None, wanted):
            raise PolicyError(
                f"select() returned {reprlib.repr(wanted)}, but the policy was settled on "
                f"{reprlib.repr(self._promise)} in round {self._settled_in}. Set `settled` only "
                "once the action can never change, and give any other flag another name"
            )
        reward = self._bandit.step(action)
        if self._promise is None:
            self._promise = wanted
            self._settled_in = t
            self._watched_until = t + _WATCHED_ROUNDS
            if self._has_bounds:
                self._bandit.record_bounds(self._policy.capacity_bounds())
            self.diagnostics = checked_numbers(self._policy.diagnostics())
        else:
            self._bandit.repeat_bounds()
        self._policy.update(action, reward)

    def _hold(self, until: int) -> int:
        """Repeat the settled action without asking the policy, and return the round reached."""
        if self._bandit.hold(until, stop_at_change=self._changes_to_watch > 0):
            self._changes_to_watch -= 1
            self._watched_until = self._bandit.round + _ROUNDS_AFTER_A_CHANGE
        return self._bandit.round
