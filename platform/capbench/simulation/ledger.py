"""The simulator's arithmetic: rewards, regret and convergence, one round at a time.

The compiled loop and the loop for Python policies both call these functions, which is why they
give identical numbers. A change to any result here must raise `SIMULATOR_VERSION`.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from capbench.model.arrays import Floats, Ints
from capbench.model.instance import Instance
from capbench.simulation.kernels import Kernel, jit

Records = np.ndarray[Any, np.dtype[Any]]

ARM = np.dtype(
    [
        ("capacity", "i8"),  # at most N; 0 for a curve
        ("utility", "f8"),
        ("best", "i8"),
        ("best_mean", "f8"),
        ("lower", "i8"),
        ("upper", "i8"),
        ("since", "i8"),  # the round from which the bounds have met at the capacity, else 0
    ]
)
BOOK = np.dtype(
    [
        ("plays", "i8"),
        ("cost", "f8"),
        ("sigma", "f8"),
        ("model", "i8"),
        ("best_plays", "i8"),
        ("round", "i8"),  # rounds played so far
        ("mark", "i8"),  # the next row of the rounds table to fill
        # Regret is `banked + gap × streak`, so that the closed form is stepping, to the last bit.
        ("banked", "f8"),
        ("gap", "f8"),
        ("streak", "i8"),
        ("last_miss", "i8"),  # the last round whose action was not the best
        ("bounded", "i8"),  # whether the policy reported bounds after the last round
    ]
)
MARK = np.dtype([("round", "i8"), ("regret", "f8"), ("lower", "f8"), ("upper", "f8")])

ADDITIVE, PER_PLAY, BERNOULLI = range(3)

# Two different actions of equal value can differ by rounding, relative to the terms summed.
TIE = 1e-13


class Ledger(NamedTuple):
    """A trial's hidden values and running totals. Its size does not depend on the horizon."""

    book: Records
    arms: Records
    curves: Floats
    marks: Records


@lru_cache(maxsize=64)
def _blank_marks(horizon: int) -> bytes:
    if horizon <= 256:
        rounds = np.arange(1, horizon + 1)
    else:
        dense = np.geomspace(48, horizon, 80, endpoint=False).round().astype(np.int64)
        rounds = np.unique([*range(1, 49), *dense, *(horizon * np.arange(1, 129) // 128)])
    marks = np.zeros(len(rounds), MARK)
    marks["round"] = rounds
    marks["lower"] = marks["upper"] = np.nan
    return marks.tobytes()


def open_ledger(instance: Instance, horizon: int) -> Ledger:
    """The ledger before the first round."""
    arms = np.zeros(instance.arms, ARM)
    curves, arms["best"], arms["best_mean"] = instance._solution
    if instance.capacity is not None:
        arms["capacity"] = np.minimum(instance.capacity, instance.plays)
        arms["utility"] = instance.utility
    model = ADDITIVE if instance.reward == "additive" else PER_PLAY
    if instance.noise == "bernoulli":
        model = BERNOULLI
    book = np.zeros(1, BOOK)
    book["plays"], book["cost"], book["sigma"] = instance.plays, instance.cost, instance.sigma
    book["model"], book["best_plays"] = model, arms["best"].sum()
    return Ledger(book, arms, curves, np.frombuffer(bytearray(_blank_marks(horizon)), MARK))


@jit
def play(
    books: Records,
    arms: Records,
    curves: Floats,
    marks: Records,
    action: Ints,
    noise: Floats,
    row: int,
    reward: Floats,
) -> bool:
    """Play one round and fill in `reward`. False, and nothing recorded, for an illegal action."""
    book = books[0]
    plays, cost, sigma, model = book["plays"], book["cost"], book["sigma"], book["model"]
    total = 0
    gap = scale = 0.0
    for k in range(len(action)):
        a, arm = action[k], arms[k]
        if a < 0 or a > plays:
            return False
        total += a
        if len(curves):
            mean = curves[k, min(a, curves.shape[1] - 1)]
            reward[k] = mean + sigma * noise[row, k] if a else 0.0
            if mean != arm["best_mean"]:
                gap += arm["best_mean"] - mean
                scale += abs(arm["best_mean"]) + abs(mean)
        else:
            served = min(a, arm["capacity"])
            if a == 0:
                reward[k] = 0.0
            elif model == ADDITIVE:
                reward[k] = served * arm["utility"] + sigma * noise[row, k]
            elif model == PER_PLAY:
                reward[k] = served * (arm["utility"] + sigma * noise[row, k])
            else:
                reward[k] = served if noise[row, k] < arm["utility"] else 0.0
            missed = (arm["best"] - served) * arm["utility"]
            gap += missed
            scale += abs(missed)
    if total > plays:
        return False
    overspent = cost * (total - book["best_plays"])
    gap += overspent
    book["round"] += 1
    if gap <= TIE * (scale + abs(overspent)):
        gap = 0.0
    else:
        book["last_miss"] = book["round"]
    if gap != book["gap"]:
        book["banked"] += book["gap"] * book["streak"]
        book["gap"] = gap
        book["streak"] = 0
    book["streak"] += 1
    book["bounded"] = 0
    mark = marks[book["mark"]]
    if mark["round"] == book["round"]:
        mark["regret"] = book["banked"] + gap * book["streak"]
        book["mark"] += 1
    return True


@jit
def note_bounds(books: Records, arms: Records, marks: Records, lower: Ints, upper: Ints) -> None:
    """Record the bounds that the policy reports after the round just played."""
    book = books[0]
    book["bounded"] = 1
    for k in range(len(arms)):
        arm = arms[k]
        arm["lower"], arm["upper"] = lower[k], upper[k]
        if lower[k] != arm["capacity"] or upper[k] != arm["capacity"]:
            arm["since"] = 0
        elif arm["since"] == 0:
            arm["since"] = book["round"]
    mark = marks[book["mark"] - 1]
    if mark["round"] == book["round"]:
        mark["lower"] = mark["upper"] = 0.0
        for k in range(len(arms)):
            mark["lower"] += lower[k]
            mark["upper"] += upper[k]


def _repeat_to_horizon(books: Records, arms: Records, marks: Records) -> None:
    """The closed form: the last action, and the last bounds, hold for all remaining rounds."""
    book = books[0]
    lower = upper = 0.0
    for k in range(len(arms)):
        lower += arms[k]["lower"]
        upper += arms[k]["upper"]
    for row in range(book["mark"], len(marks)):
        mark = marks[row]
        streak = book["streak"] + mark["round"] - book["round"]
        mark["regret"] = book["banked"] + book["gap"] * streak
        if book["bounded"]:
            mark["lower"], mark["upper"] = lower, upper
        if book["gap"] > 0:
            book["last_miss"] = mark["round"]


REPEAT_TO_HORIZON = Kernel(_repeat_to_horizon)
PLAY = Kernel(play.py_func)  # type: ignore[attr-defined]
NOTE_BOUNDS = Kernel(note_bounds.py_func)  # type: ignore[attr-defined]
