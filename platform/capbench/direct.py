"""Using one policy in this process, with no Ray and no MLflow."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from capbench.errors import InputError
from capbench.model import limits
from capbench.model.instance import Instance
from capbench.model.policy import Policy
from capbench.model.problem import Problem
from capbench.model.streams import stream
from capbench.model.values import whole
from capbench.parsing.calls import split_call
from capbench.plugins import parameters, registry
from capbench.plugins.finding import checked_class
from capbench.simulation.simulator import run_trial
from capbench.simulation.trial import Trial


@contextmanager
def opened(
    policy: str | type[Policy], params: Mapping[str, Any] | None, *, stay: bool = False
) -> Iterator[tuple[type[Policy], dict[str, Any]]]:
    """A policy's class and the parameters that it is given."""
    if isinstance(policy, str):
        name, inline = split_call(policy)
        with registry.find(name).loaded(stay=stay) as found:
            yield found, {**inline, **(params or {})}
    else:
        found = checked_class(policy)
        yield found, dict(params or {})


def simulate(
    policy: str | type[Policy],
    instance: Instance,
    *,
    horizon: int,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    trace: bool = False,
) -> Trial:
    """Play one policy on one instance.

    Args:
        policy: a class, or any name that ``--policy`` takes.
        instance: the bandit.
        horizon: the number of rounds.
        seed: fixes the noise and the policy's random stream, as in a run.
        params: the policy's parameters.
        trace: also keep every round's action and rewards. The numbers stay the same.

    Raises:
        InputError: for an unknown policy or a bad parameter.
        NotApplicable: if the policy cannot play this instance.
        PolicyError: for an illegal action. What the policy itself raises passes through.
    """
    if not isinstance(instance, Instance):
        raise InputError(f"instance must be a capbench.Instance, not {type(instance).__name__}")
    seed = whole("seed", seed, 0, limits.SEED)
    with opened(policy, params) as (found, given):
        return run_trial(parameters.maker(found, given), instance, horizon, seed, trace)


def make_policy(
    policy: str | type[Policy],
    problem: Problem,
    *,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
) -> Policy:
    """A policy object to drive a live system: call its ``select`` and ``update`` in turn.

    Give ``update`` the action that was applied, which may differ from the one proposed. A built-in
    can be pickled at any point.

    Raises:
        InputError: for an unknown policy or a bad parameter.
        NotApplicable: if the policy cannot play this problem.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a capbench.Problem, not {type(problem).__name__}")
    rng = stream(whole("seed", seed, 0, limits.SEED), "policy")
    with opened(policy, params, stay=True) as (found, given):
        return parameters.maker(found, given)(problem, rng)
