"""One trial from start to end: a built-in in the compiled loop, any other policy step by step."""

from collections.abc import Callable

import numpy as np

from capbench.errors import NotApplicable, PolicyError
from capbench.model.instance import Instance
from capbench.model.policy import Policy
from capbench.model.problem import Problem
from capbench.model.streams import stream
from capbench.simulation.bandit import Bandit
from capbench.simulation.clock import CLOCK, ROUND, SEED
from capbench.simulation.compiled import CompiledPolicy
from capbench.simulation.legality import checked_diagnostics, whole_numbers
from capbench.simulation.trial import Trial

Maker = Callable[[Problem, np.random.Generator], Policy]


def run_trial(
    make: Maker, instance: Instance, horizon: int, seed: int, trace: bool = False
) -> Trial:
    """Play a trial. What the policy raises is raised here, with a note of the seed and round."""
    start = CLOCK.now()
    CLOCK.position[SEED], CLOCK.position[ROUND] = seed, 0
    bandit = Bandit(instance, horizon, seed, trace)
    try:
        policy = make(bandit.problem, stream(seed, "policy"))
    except BaseException as error:
        error.add_note(f"seed {seed}, in the constructor")
        raise
    # A user's subclass of a built-in is stepped, so that its overrides run.
    built_in = type(policy).__module__.startswith("capbench_policies.")
    if isinstance(policy, CompiledPolicy) and built_in and not trace:
        try:
            bandit.play_compiled(policy)
        except PolicyError as error:
            raise _placed(error, f"seed {seed}, round {bandit.round + 1}") from None
    else:
        _step(policy, bandit, seed)
    try:
        diagnostics = checked_diagnostics(policy.diagnostics())
    except BaseException as error:
        raise _placed(error, f"seed {seed}, after the last round") from error.__cause__
    return bandit.finish(seconds=CLOCK.now() - start, diagnostics=diagnostics)


def _placed(error: BaseException, place: str) -> BaseException:
    if isinstance(error, NotApplicable):
        # A policy that could withdraw after seeing rewards would choose its own seeds.
        late = PolicyError(f"only a constructor may raise NotApplicable: {error}")
        error = late.with_traceback(error.__traceback__)
    error.add_note(place)
    return error


def _step(policy: Policy, bandit: Bandit, seed: int) -> None:
    arms, position = bandit.problem.arms, CLOCK.position
    has_bounds = getattr(policy.capacity_bounds, "__func__", None) is not Policy.capacity_bounds
    for t in range(1, bandit.problem.horizon + 1):
        position[ROUND] = t
        try:
            settled = policy.settled
            if settled and callable(settled):
                raise PolicyError("settled must be an attribute or property, not a method")
            action = whole_numbers(policy.select(), arms, "select() returned")
            reward = bandit.step(action)
            if not settled:
                policy.update(action, reward)
            if has_bounds:
                bandit.judge(policy.capacity_bounds())
        except BaseException as error:
            raise _placed(error, f"seed {seed}, round {t}") from error.__cause__
        if settled:
            return
