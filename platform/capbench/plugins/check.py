"""Checking that a policy keeps its contract."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from capbench.errors import NotApplicable, PolicyError
from capbench.model.instance import Instance
from capbench.model.policy import Policy
from capbench.model.problem import Problem
from capbench.plugins.corners import CORNERS, Corner
from capbench.plugins.direct import opened
from capbench.plugins.parameters import construct
from capbench.simulation.failures import described
from capbench.simulation.legality import checked_bounds
from capbench.simulation.simulator import run_trial
from capbench.simulation.trial import Trial


@dataclass(frozen=True)
class Finding:
    """The verdict of one check. A failure's `detail` says what to change."""

    check: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        detail = self.detail.replace("\n", "\n      ")
        return f"{'ok  ' if self.passed else 'FAIL'}  {self.check}: {detail}"


class _Witness(Policy):
    """Plays a policy to the horizon whatever it promises, and notes where it breaks its word."""

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        make: Callable[[Problem, np.random.Generator], Policy],
        faults: dict[str, str],
    ) -> None:
        super().__init__(problem, rng)
        self._policy = make(problem, rng)
        self._faults = faults
        self._round = 0
        self._promised: tuple[int, list[Any]] | None = None

    def select(self) -> Any:
        self._round += 1
        settled = self._policy.settled
        action = self._policy.select()
        if settled and self._promised is None:
            self._promised = self._round, np.asarray(action).tolist()
        if self._promised and np.asarray(action).tolist() != self._promised[1]:
            self._faults.setdefault(
                "settled",
                f"it was settled in round {self._promised[0]} and played {self._promised[1]}, but "
                f"in round {self._round} it plays {np.asarray(action).tolist()}. Set `settled` "
                "only once select() can never change, or the regret will be wrong",
            )
        return action

    def update(self, action: Any, reward: Any) -> None:
        self._policy.update(action, reward)
        try:
            bounds = self._policy.capacity_bounds()
            if bounds is not None:
                lower, upper = checked_bounds(bounds, self.problem.arms)
                if (bad := (lower < 0) | (lower > upper)).any():
                    arm = int(bad.argmax())
                    raise PolicyError(f"arm {arm} has the bounds {lower[arm]} and {upper[arm]}")
        except PolicyError as error:
            advice = "Return two arrays of whole numbers with 0 ≤ lower ≤ upper, or None"
            self._faults.setdefault("bounds", f"round {self._round}: {error}. {advice}")

    def diagnostics(self) -> Mapping[str, float]:
        return self._policy.diagnostics()


class _Examination:
    def __init__(self, policy: type[Policy], params: Mapping[str, Any]) -> None:
        self._policy = policy
        self._params = params
        self.faults: dict[str, str] = {}
        self.played: list[Corner] = []

    def _make(self, problem: Problem, rng: np.random.Generator) -> Policy:
        return construct(self._policy, problem, rng, copy.deepcopy(self._params))

    def watched(self, corner: Corner, seed: int) -> Trial | None:
        """A traced trial, or None if the policy declines or fails. Faults are kept by check."""
        faults: dict[str, str] = {}
        trial = None
        try:
            arguments = {"make": self._make, "faults": faults}
            trial = run_trial(_Witness, arguments, corner.instance, corner.horizon, seed, True)
        except NotApplicable:
            pass
        except (Exception, SystemExit) as error:
            faults["actions"] = (
                f"{described(error, self._policy)}\nMake it play this case, or raise "
                "capbench.NotApplicable in the constructor to skip such problems"
            )
        for check, fault in faults.items():
            self.faults.setdefault(check, f"with {corner.name} ({corner.problem}), {fault}")
        return trial

    def examine(self, corner: Corner) -> None:
        np.random.random(), random.random()  # away from any state that seeding would restore
        shared = _global_random_state()
        first = self.watched(corner, 0)
        if first is None:
            return
        self.played.append(corner)
        second, _, third = (self.watched(corner, seed) for seed in (0, 1, 0))
        if not _actions(first) == _actions(second) == _actions(third):
            cause = "two trials with one seed played different actions"
        elif shared != _global_random_state():
            cause = "it drew from, or seeded, a global random generator"
        else:
            return
        self.faults.setdefault(
            "seed",
            f"with {corner.name}, {cause}. Draw only from self.rng, not from `random`, `np.random` "
            "or a generator of your own, and keep no state in the class or the module",
        )

    def speed(self) -> str:
        corner = max(self.played, key=lambda corner: corner.instance.arms)
        params = copy.deepcopy(self._params)
        try:
            trial = run_trial(self._policy, params, corner.instance, corner.horizon, 0)
        except (Exception, SystemExit) as error:
            self.faults.setdefault("actions", described(error, self._policy))
            return "not measured"
        each = trial.seconds / corner.horizon
        return f"{each * 1e6:,.1f} µs a round with K = {corner.instance.arms}"


def _actions(trial: Trial | None) -> bytes | None:
    return None if trial is None or trial.actions is None else trial.actions.tobytes()


@contextmanager
def _callers_random_state_kept() -> Iterator[None]:
    plain, numpys = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(plain)
        np.random.set_state(numpys)


def _global_random_state() -> object:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2:]


def _corners(params: Mapping[str, Any]) -> Iterator[Corner]:
    """The corners, and one for each list among the parameters, which may give a value an arm."""
    yield from CORNERS
    for arms in {len(value) for value in params.values() if isinstance(value, list | tuple)} - {0}:
        instance = Instance(capacity=[3] * arms, utility=[2.0] * arms, plays=10**5, sigma=0.5)
        yield Corner("as many arms as a parameter lists", instance, 50)


def findings(policy: str | type[Policy], params: Mapping[str, Any] | None) -> list[Finding]:
    """The verdict of every check."""
    with opened(policy, params) as (found, checked), _callers_random_state_kept():
        examination = _Examination(found, checked)
        corners = list(_corners(checked))
        for corner in corners:
            examination.examine(corner)
        faults, played = examination.faults, len(examination.played)
        if not played:
            declined = "it declined every instance. Raise NotApplicable only where it cannot play"
            return [Finding("actions", False, faults.get("actions", declined))]
        speed = examination.speed()
    passes = {
        "actions": f"legal on {played} of {len(corners)} corner instances"
        + ", and it declines the rest" * (played < len(corners)),
        "seed": "the same seed gives the same actions",
        "bounds": "well formed wherever it reports any",
        "settled": "its action never changed once it was settled",
        "time": speed,
    }
    return [Finding(name, name not in faults, faults.get(name, ok)) for name, ok in passes.items()]


def check_policy(policy: str | type[Policy], *, params: Mapping[str, Any] | None = None) -> None:
    """Check a policy as ``capbench check-policy`` does; made to be called from a test.

    It must play legally on corner instances, give the same actions for the same seed, report
    well-formed bounds, and keep its action once it is settled.

    Raises:
        PolicyError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    if failures := [finding for finding in findings(policy, params) if not finding.passed]:
        raise PolicyError("\n".join(map(str, failures)))
