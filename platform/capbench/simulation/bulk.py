"""Many short trials of a built-in in one call to compiled code, with the numbers of `run_trial`.

Setting a trial up in Python costs several times the rounds of a policy that settles early.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from capbench.errors import NotApplicable
from capbench.model.arrays import Floats, Ints, Records
from capbench.model.draws import Draw
from capbench.model.instance import Instance
from capbench.model.policy import Policy
from capbench.model.streams import entropy, stream
from capbench.simulation import generator
from capbench.simulation.changing import best_on_capacities
from capbench.simulation.compiled import CompiledPolicy, Program
from capbench.simulation.generator import Words, normals, seed
from capbench.simulation.kernels import Kernel
from capbench.simulation.ledger import note_bounds, open_ledger, play, skip
from capbench.simulation.simulator import Maker

_MOST_ROUNDS = 20_000  # a trial that goes on is left to `run_trial`, which can be interrupted
RESULT = np.dtype(
    [
        *((name, "f8") for name in ("regret", "best_value")),
        *((name, "i8") for name in ("done", "bounded", "first", "last", "wrong", "last_miss")),
    ]
)
"""`first` and `last` are the rounds in which an arm's bounds met at its capacity, 0 for never."""

# Bound anew for each policy's copy of `_trials`.
plan: Callable[[Any, Ints], bool]
learn: Callable[[Any, Ints, Floats], None]


def _trials(
    book: Records,
    arms: Records,
    curves: Floats,
    marks: Records,
    state: Any,
    lower: Ints,
    upper: Ints,
    memory: tuple[Words, ...],
    at_first: Words,
    rng: Words,
    action: Ints,
    noise: Floats,
    rows: Ints,
    words: Words,
    capacity: Ints,
    utility: Floats,
    best: Ints,
    results: Records,
) -> None:
    """`memory` is the bytes of all that a trial changes, and `at_first` their values."""
    horizon, reward = marks[0]["round"], noise[1]
    for row in rows:
        start = 0
        for piece in memory:
            fresh = at_first[start : start + len(piece)]
            for i in range(len(piece)):
                piece[i] = fresh[i]
            start += len(piece)
        for k in range(len(arms)):
            arms[k]["capacity"] = min(capacity[row, k], book[0]["plays"])
            arms[k]["utility"], arms[k]["order"] = utility[row, k], k
        best_on_capacities(arms, book[0]["plays"], book[0]["cost"])
        book[0]["best_plays"] = 0
        for k in range(len(arms)):
            best[row, k] = arms[k]["best"]
            book[0]["best_plays"] += arms[k]["best"]
        seed(rng, words[row])
        for _ in range(min(horizon, _MOST_ROUNDS)):
            for k in range(len(action)):
                action[k] = 0
            final = plan(state, action)  # noqa: F821
            normals(rng, noise[0])
            if not play(book, arms, curves, marks, action, noise, 0, reward):
                break
            if not final:
                learn(state, action, reward)  # noqa: F821
            if len(lower):
                note_bounds(book, arms, marks, lower, upper)
            if final:
                skip(book, arms, marks, horizon)
                break
        result = results[row]
        result["done"], result["regret"] = book[0]["round"] == horizon, marks[0]["regret"]
        result["bounded"], result["last_miss"] = book[0]["bounded"], book[0]["last_miss"]
        result["first"] = horizon
        for k in range(len(arms)):
            arm = arms[k]
            result["first"] = min(result["first"], arm["since"])
            result["last"] = max(result["last"], arm["since"])
            result["wrong"] += not arm["lower"] <= arm["capacity"] <= arm["upper"]


@cache
def _kernel(program: Program) -> Kernel:
    return Kernel(_trials, program.key, program.functions)


def _leaves(state: Any) -> Iterator[Any]:
    for part in state if isinstance(state, tuple) else [state]:
        yield from _leaves(part) if isinstance(part, tuple) else [part]


def _drawn(draw: Draw, seeds: Sequence[int], purpose: Any, arms: int) -> Any:
    """A row for each seed, as `Draw.sample` gives it."""
    if draw.kind == "uniform":
        return generator.uniform(entropy(seeds, purpose), *draw.values, arms)  # type: ignore[call-arg]
    if draw.kind == "integers" and (count := draw.values[1] - draw.values[0] + 1) < 2**32:
        return draw.values[0] + generator.integers(entropy(seeds, purpose), count, arms)
    return np.array([draw.sample(each, purpose, arms) for each in seeds])


def run_trials(
    make: Maker,
    instance_of: Callable[[int], Instance],
    draws: tuple[Draw, Draw],
    horizon: int,
    seeds: Sequence[int],
) -> Records:
    """A `RESULT` for each seed, which is not `done` where this way cannot play it.

    The instances differ only in their `draws` of capacity and utility, and in what follows from
    the total capacity.
    """
    results, first = np.zeros(len(seeds), RESULT), instance_of(seeds[0])
    is_plain = first._is_static and first.noise == "gaussian"
    if not (is_plain and _suitable(make, first, horizon) and generator.agrees_with_numpy()):
        return results
    capacity = _drawn(draws[0], seeds, "capacity", first.arms).astype(np.int64)
    utility = _drawn(draws[1], seeds, "utility", first.arms) + 0.0
    words, best, totals = entropy(seeds, "noise"), np.zeros_like(capacity), capacity.sum(1)
    room = np.zeros(generator.WORDS, np.uint64), best[0].copy(), np.zeros((2, first.arms))
    order = np.argsort(totals, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(totals[order])) + 1):
        instance = instance_of(seeds[rows[0]])
        if (policy := _suitable(make, instance, horizon)) is None:
            continue
        book, arms, curves, marks = open_ledger(instance, policy.problem, detailed=False)
        ledger = book, arms, curves, marks[-1:].copy()
        arrays = [leaf for leaf in _leaves((book, arms, policy._state)) if np.ndim(leaf)]
        memory = tuple(array.reshape(-1).view(np.uint8) for array in arrays)
        bounds = policy._bounds or (np.empty(0, np.int64),) * 2
        _kernel(policy._program).call(
            *(*ledger, policy._state, *bounds, memory, np.concatenate(memory), *room),
            *(rows, words, capacity, utility, best, results),
        )
    results["best_value"] = (best * utility - first.cost * best).sum(1)
    return results


def _suitable(make: Maker, instance: Instance, horizon: int) -> CompiledPolicy | None:
    """The policy, if it plays the instance, draws no random numbers and has no diagnostics."""
    try:
        policy = make(instance.problem(horizon), stream(0, "policy"))
    except NotApplicable:
        return None
    if not isinstance(policy, CompiledPolicy) or type(policy).diagnostics is not Policy.diagnostics:
        return None
    is_random = any(isinstance(leaf, np.random.Generator) for leaf in _leaves(policy._state))
    return None if is_random else policy
