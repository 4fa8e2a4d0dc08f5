"""One trial from start to end: a built-in in the compiled loop, any other policy step by step."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from capbench.errors import InputError, NotApplicable, PolicyError
from capbench.model import limits
from capbench.model.arrays import Floats, Ints
from capbench.model.instance import Instance
from capbench.model.policy import Policy
from capbench.model.streams import draw_noise, stream
from capbench.plugins.parameters import construct
from capbench.simulation import compiled
from capbench.simulation.clock import CLOCK
from capbench.simulation.ledger import NOTE_BOUNDS, PLAY, REPEAT_TO_HORIZON, Ledger, open_ledger
from capbench.simulation.legality import checked_bounds, checked_diagnostics, illegal, whole_numbers
from capbench.simulation.trial import Trial, close_ledger

_NO_BOUNDS = (np.empty(0, np.int64),) * 2
_BLOCK_VALUES = 2**15


def is_built_in(policy: type[Policy]) -> bool:
    """Whether a class runs in the compiled loop. Users' subclasses do not: their overrides run."""
    return policy.__module__.startswith("capbench_policies.")


def run_trial(
    policy_class: type[Policy],
    params: Mapping[str, Any],
    instance: Instance,
    horizon: int,
    seed: int,
    trace: bool = False,
) -> Trial:
    """Play a trial. What the policy raises is raised here, with a note of the seed and round."""
    problem = instance.problem(horizon)
    horizon = problem.horizon
    actions = rewards = None
    if trace:
        if horizon * problem.arms > limits.TRACE_VALUES:
            raise InputError(f"a trace holds at most {limits.TRACE_VALUES:,} rounds × arms")
        actions = np.zeros((horizon, problem.arms), np.int64)
        rewards = np.zeros((horizon, problem.arms))
    start = CLOCK.now()
    ledger = open_ledger(instance, horizon)
    noise = _noise_blocks(instance, horizon, seed)
    try:
        policy = construct(policy_class, problem, stream(seed, "policy"), params)
    except BaseException as error:
        error.add_note(f"seed {seed}, in the constructor")
        raise
    if isinstance(policy, compiled.CompiledPolicy) and is_built_in(policy_class) and not trace:
        _run_compiled(policy, ledger, noise, seed)
    else:
        _step(policy, ledger, noise, seed, actions, rewards)
    REPEAT_TO_HORIZON.call(ledger.book, ledger.arms, ledger.marks)
    try:
        diagnostics = checked_diagnostics(policy.diagnostics())
    except BaseException as error:
        raise _placed(error, f"seed {seed}, after the last round") from error.__cause__
    return close_ledger(
        ledger,
        instance,
        seconds=CLOCK.now() - start,
        diagnostics=diagnostics,
        actions=actions,
        rewards=rewards,
    )


def _placed(error: BaseException, place: str) -> BaseException:
    if isinstance(error, NotApplicable):
        # A policy that could withdraw after seeing rewards would choose its own seeds.
        late = PolicyError(f"only a constructor may raise NotApplicable: {error}")
        error = late.with_traceback(error.__traceback__)
    error.add_note(place)
    return error


def _noise_blocks(instance: Instance, horizon: int, seed: int) -> Iterator[Floats]:
    """Noise in growing blocks: little is drawn for a policy that settles early."""
    rng, arms = stream(seed, "noise"), instance.arms
    done = 0
    while done < horizon:
        rounds = min(max(64, done), max(1, _BLOCK_VALUES // arms), horizon - done)
        yield draw_noise(rng, instance.noise, rounds, arms)
        done += rounds


def _run_compiled(
    policy: compiled.CompiledPolicy, ledger: Ledger, noise: Iterator[Floats], seed: int
) -> None:
    action, reward = np.zeros(len(ledger.arms), np.int64), np.zeros(len(ledger.arms))
    lower, upper = policy._bounds or _NO_BOUNDS
    for block in noise:
        outcome = policy._program.loop.call(
            *ledger, policy._state, lower, upper, action, reward, block
        )
        if outcome == compiled.SETTLED:
            return
        if outcome == compiled.ILLEGAL:
            place = f"seed {seed}, round {ledger.book['round'][0] + 1}"
            raise _placed(illegal(action, policy.problem.plays), place)


def _step(
    policy: Policy,
    ledger: Ledger,
    noise: Iterator[Floats],
    seed: int,
    actions: Ints | None,
    rewards: Floats | None,
) -> None:
    book, arms, curves, marks = ledger
    count = len(arms)
    has_bounds = getattr(policy.capacity_bounds, "__func__", None) is not Policy.capacity_bounds
    settled = False
    bounds = None
    t = 0
    try:
        for block in noise:
            for row in range(len(block)):
                t += 1
                asking = not settled  # only a trace goes on past the last action
                if asking:
                    settled = policy.settled
                    if settled and callable(settled):
                        raise PolicyError("settled must be an attribute or property, not a method")
                    action = whole_numbers(policy.select(), count, "select() returned")
                reward = np.empty(count)
                if not PLAY.call(book, arms, curves, marks, action, block, row, reward):
                    raise illegal(action, int(book["plays"][0]))
                if actions is not None and rewards is not None:
                    actions[t - 1], rewards[t - 1] = action, reward
                if not settled:
                    policy.update(action, reward)
                if has_bounds:
                    if asking:
                        bounds = policy.capacity_bounds()
                    if bounds is None:
                        arms["since"] = 0
                    else:
                        NOTE_BOUNDS.call(book, arms, marks, *checked_bounds(bounds, count))
                if settled and actions is None:
                    return
    except BaseException as error:
        raise _placed(error, f"seed {seed}, round {t}") from error.__cause__
