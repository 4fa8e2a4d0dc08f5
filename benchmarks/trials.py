"""Benchmarks of one trial, in this process."""

from collections.abc import Iterator
from dataclasses import replace

import numba
import numpy as np
import user_policy
from timing import Row, fastest

import capbench
from capbench.common.streams import stream
from capbench.plugins import registry
from capbench.scenario.loading import Overrides, load_all

HORIZON = 2000


def instances(count: int, **changes: object) -> list[capbench.Instance]:
    """The first instances of `quickstart`."""
    overrides = {f"instance.{key}": value for key, value in changes.items()}
    family = load_all(["quickstart"], Overrides(values=overrides))[0].settings[0].family
    return [family.instance(seed) for seed in range(count)]


def simulating(policy, found, horizon=HORIZON):
    return lambda: [
        capbench.simulate(policy, instance, horizon=horizon, seed=seed)
        for seed, instance in enumerate(found)
    ]


@numba.njit
def _draw(rng, rounds, arms):
    total = 0.0
    for _ in range(rounds * arms):
        total += rng.standard_normal()
    return total


def drawing(rounds: int):
    rng = np.random.default_rng(0)
    return lambda: _draw(rng, rounds, 20)


def whole_trials() -> Iterator[Row]:
    found = instances(20)
    ours, noise = fastest(simulating("cap-ts", found), drawing(20 * HORIZON))
    yield Row("a default `cap-ts` trial", ours / 20, noise / 20, 25)


def rounds() -> Iterator[Row]:
    # With σ = 50 no arm closes, so every round does all its work.
    found = instances(5, sigma=50)
    for policy in ("pc-capul", "pc-capul-old", "orch", "mp-se-sa", "etc-ucb"):
        program = simulating(policy, found)
        assert not any(trial.converged for trial in program())
        ours, noise = fastest(program, drawing(5 * HORIZON))
        yield Row(f"a round of `{policy}`", ours / 5 / HORIZON, noise / 5 / HORIZON, 15)


def users_policy() -> Iterator[Row]:
    (i,), horizon = instances(1), 50_000
    arms = np.array(i.capacity), np.array(i.utility)

    def flat():
        streams = stream(0, "policy"), stream(0, "noise")
        return user_policy.flat(*streams, *arms, i.plays, i.cost, i.sigma, i.best_value, horizon)

    numpy, kernels = (
        simulating(policy, [i], horizon) for policy in (user_policy.InNumPy, user_policy.InKernels)
    )
    assert numpy()[0].regret == kernels()[0].regret and np.isclose(flat(), kernels()[0].regret)
    slow, ours, theirs = (seconds / horizon for seconds in fastest(numpy, kernels, flat))
    yield Row("a round of a user's compiled policy, against one flat loop", ours, theirs, 1.5)
    yield Row("the same, against its NumPy form", ours, slow, 5, True)


class Idle(capbench.Policy):
    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.action = np.full(problem.arms, problem.plays // problem.arms)

    def select(self):
        return self.action

    def update(self, action, reward):
        pass


def overhead() -> Iterator[Row]:
    found, count = instances(1), 20_000
    m, mu, a = np.array(found[0].capacity), np.array(found[0].utility), np.full(20, 16)
    rng, sigma = np.random.default_rng(0), 0.5

    def one_line():
        for _ in range(count):
            np.minimum(a, m) * mu + sigma * rng.standard_normal(20)

    ours, line = fastest(simulating(Idle, found, count), one_line)
    yield Row("our overhead a round around a Python policy", ours / count, line / count, 2)


def stepped() -> Iterator[Row]:
    """An override is called from Python, and plays the same rounds. No policy settles at σ = 50."""
    found = instances(1, sigma=50)
    for name in ("pc-capul", "orch", "cap-ts", "curve-ts", "adaptive-cap-ts", "adaptive-curve-ts"):
        with registry.find(name).loaded() as policy:
            subclass = type("Stepped", (policy,), {"select": lambda self, p=policy: p.select(self)})
        ours, compiled = fastest(simulating(subclass, found), simulating(name, found), repeats=15)
        yield Row(
            f"a round of `{name}` stepped from Python",
            ours / HORIZON,
            compiled / HORIZON,
            15e-6,
            more=True,
        )


def scaling() -> Iterator[Row]:
    usual, wide = instances(3), instances(3, arms=200)
    for policy in ("pc-capul-old", "orch", "mp-se-sa", "cap-ts"):
        base, long, many = fastest(
            simulating(policy, usual),
            simulating(policy, usual, 10 * HORIZON),
            simulating(policy, wide),
        )
        yield Row(f"10 times the horizon, `{policy}`", long / 3, base / 3, 12)
        yield Row(f"10 times the arms, `{policy}`", many / 3, base / 3, 12)


def changes() -> Iterator[Row]:
    """Each change gives an arm the value that it had, so that both sides play the same rounds."""
    curves = capbench.instance_of("llm-serving/curves")
    curves = replace(curves, curves=dict(list(curves.curves.items())[:8]), plays=160, sigma=1000)
    for arms, static, policies in (
        ("capacities", instances(1, sigma=50)[0], ("pc-capul", "orch", "cap-ts")),
        ("8 curves", curves, ("orch", "curve-ts")),
    ):
        rounds = range(251, HORIZON, 250)
        same = [
            {"scale": 1} if static.curves else {"capacity": m} for m in static.capacity or rounds
        ]
        listed = [{"at": at, "arm": k, **same[k]} for k, at in enumerate(rounds)]
        for policy in policies:
            # New objects, as each seed has, so that nothing is cached between trials.
            ours, theirs = (
                lambda listed=listed, p=policy, i=static: [
                    capbench.simulate(
                        p, replace(i, changes=listed), horizon=HORIZON, seed=seed
                    ).regret
                    for seed in range(5)
                ]
                for listed in (listed, ())
            )
            assert np.allclose(ours(), theirs())
            times = [seconds / 5 / HORIZON for seconds in fastest(ours, theirs, repeats=15)]
            yield Row(f"a round of `{policy}` on {arms}, with a change every 250", *times, 1.3)
