"""The simulator's arithmetic: rewards, regret and convergence, one round at a time.

The compiled loop and the loop for Python policies both call these functions, which is why they
give identical numbers. A change to any result here must raise `SIMULATOR_VERSION`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from capbench.model.arrays import Floats, Ints, Records
from capbench.model.instance import Instance
from capbench.model.problem import Problem
from capbench.simulation.kernels import Kernel, jit

ARM = np.dtype(
    [
        ("size", "i8"),  # the capacity in force; 0 where there is none
        ("capacity", "i8"),  # the same, but at most N
        ("utility", "f8"),
        ("sigma", "f8"),
        ("best", "i8"),
        ("best_mean", "f8"),
        ("lower", "i8"),
        ("upper", "i8"),
        ("since", "i8"),  # the round from which the bounds have met at the capacity, else 0
        # Kept only while `Book.detailed`: the last plays, as asked for and as applied.
        ("wanted", "i8"),
        ("applied", "i8"),
        # Kept only `BY_ARM`: the last round's regret, and the sums of that and of the plays.
        ("loss", "f8"),
        ("lost", "f8"),
        ("played", "f8"),
        ("scale", "f8"),  # of a curve
        # The size, utility and scale in the round before, to tell whether a change changed any.
        ("was", "f8", (3,)),
        ("order", "i8"),  # where the instance changes: the arms by falling utility
    ]
)
BOOK = np.dtype(
    [
        ("plays", "i8"),
        ("available", "i8"),  # the plays that demand leaves
        ("cost", "f8"),
        ("model", "i8"),
        ("detailed", "i8"),  # whether there is more to keep than regret and convergence
        ("best_plays", "i8"),
        ("round", "i8"),  # rounds played so far
        ("mark", "i8"),  # the next row of the rounds table to fill
        # Regret is `banked + gap × streak`, so skipped rounds give the same float as played ones.
        ("banked", "f8"),
        ("gap", "f8"),
        ("streak", "i8"),
        ("last_miss", "i8"),  # the last round whose action was not the best
        ("bounded", "i8"),  # whether the policy reported bounds after the last round
        # Likewise the best values add up to `best_banked + best × (round − best_from)`.
        ("best_banked", "f8"),
        ("best", "f8"),
        ("best_from", "i8"),
        ("due", "i8"),  # the next round in which the instance may change
        ("cursor", "i8"),  # the next change to make
        ("demand_every", "i8"),
        ("changed_at", "i8"),  # the last round in which an arm changed
        ("episodes", "i8"),  # the number of such rounds
        ("recovering", "i8"),  # the rounds since the first of them that fell short
        ("overload", "f8"),
        ("moves", "f8"),
    ]
)
_MARKED = ("regret", "lower", "upper", "best_total", "changed_at")
MARK = np.dtype([("round", "i8"), *((name, "f8") for name in _MARKED)])

ADDITIVE, PER_PLAY, BERNOULLI = range(3)
BY_ARM = 2  # `Book.detailed` in a replay

# Two different actions of equal value can differ by rounding, relative to the terms summed.
TIE = 1e-13
SHORTFALL = 0.01  # of the best value: a round that loses more has not recovered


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


def blank_ledger(problem: Problem, detailed: bool) -> Ledger:
    """A ledger that knows no more than the policy does."""
    books = np.zeros(1, BOOK)
    book = books[0]
    book["plays"] = book["available"] = problem.plays
    book["cost"], book["detailed"] = problem.cost, detailed
    marks = np.frombuffer(bytearray(_blank_marks(problem.horizon)), MARK)
    return Ledger(books, np.zeros(problem.arms, ARM), np.empty((0, 0)), marks)


def open_ledger(instance: Instance, problem: Problem, detailed: bool) -> Ledger:
    """The ledger of an instance before the first round."""
    books, arms, _, marks = blank_ledger(problem, detailed or not instance._is_static)
    book = books[0]
    curves, arms["best"], arms["best_mean"] = instance._solution
    arms["sigma"] = instance.sigma
    if instance.capacity is not None:
        arms["size"], arms["utility"] = instance.capacity, instance.utility
        arms["capacity"] = np.minimum(arms["size"], instance.plays)
    book["model"] = ADDITIVE if instance.reward == "additive" else PER_PLAY
    if instance.noise == "bernoulli":
        book["model"] = BERNOULLI
    book["best_plays"] = arms["best"].sum()
    if not instance._is_static:
        arms["scale"] = 1
        arms["was"] = np.column_stack([arms["size"], arms["utility"], arms["scale"]])
        arms["order"] = np.argsort(-arms["utility"], kind="stable")
        book["demand_every"] = instance.demand["every"] if instance.demand else 0
        if len(curves):  # a copy of its own, with room for the largest scale
            curves = curves[:, np.minimum(np.arange(max(instance._reach) + 1), curves.shape[1] - 1)]
    return Ledger(books, arms, np.ascontiguousarray(curves), marks)


@jit
def scale_down(action: Ints, plays: int) -> None:
    """Cut an action to `plays` in proportion, by largest remainders, ties to the lower index."""
    total = action.sum()
    if total <= plays:
        return
    spare = plays
    for k in range(len(action)):
        spare -= action[k] * plays // total
    # Bisect for the least remainder that still gets a play: sorting would need memory.
    low, high = 0, total
    while high - low > 1:
        middle, reaching = (low + high) // 2, 0
        for k in range(len(action)):
            reaching += action[k] * plays % total >= middle
        low, high = (middle, high) if reaching >= spare else (low, middle)
    for k in range(len(action)):
        spare -= action[k] * plays % total > low
    for k in range(len(action)):
        action[k], remainder = divmod(action[k] * plays, total)
        if remainder > low or (remainder == low and spare > 0):
            action[k] += 1
            spare -= remainder == low


@jit
def note_best(books: Records, best: float) -> None:
    """The best value from the coming round on."""
    book = books[0]
    if best != book["best"]:
        book["best_banked"] += book["best"] * (book["round"] - book["best_from"])
        book["best"], book["best_from"] = best, book["round"]


@jit
def _pass_rounds(books: Records, marks: Records, until: int) -> None:
    """Count the rounds up to `until` at the present gap."""
    book = books[0]
    while book["mark"] < len(marks) and marks[book["mark"]]["round"] <= until:
        mark = marks[book["mark"]]
        streak = book["streak"] + mark["round"] - book["round"]
        mark["regret"] = book["banked"] + book["gap"] * streak
        mark["best_total"] = book["best_banked"] + book["best"] * (
            mark["round"] - book["best_from"]
        )
        mark["changed_at"] = book["changed_at"] if book["changed_at"] else np.nan
        book["mark"] += 1
    if book["episodes"] and book["gap"] > SHORTFALL * abs(book["best"]):
        book["recovering"] += until - book["round"]
    if book["gap"] > 0:
        book["last_miss"] = until
    book["streak"] += until - book["round"]
    book["round"] = until


@jit
def _add_by_arm(arms: Records, rounds: int) -> None:
    for k in range(len(arms)):
        arms[k]["played"] += float(arms[k]["applied"]) * rounds
        arms[k]["lost"] += arms[k]["loss"] * rounds


@jit
def _count_round(books: Records, arms: Records, marks: Records, action: Ints, gap: float) -> None:
    book = books[0]
    if gap != book["gap"]:
        book["banked"] += book["gap"] * book["streak"]
        book["gap"] = gap
        book["streak"] = 0
    if book["detailed"]:
        added = removed = over = 0
        for k in range(len(action)):
            arm = arms[k]
            added += max(action[k] - arm["applied"], 0)
            removed += max(arm["applied"] - action[k], 0)
            over += max(action[k] - arm["capacity"], 0)
            arm["applied"] = action[k]
        if book["detailed"] == BY_ARM:
            _add_by_arm(arms, 1)
        book["overload"] += over
        if book["round"]:
            book["moves"] += max(added, removed)
    book["bounded"] = 0
    _pass_rounds(books, marks, book["round"] + 1)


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
    """Play one round and fill in `reward`. False, and nothing counted, for an illegal action.

    An action above the demand is scaled down in place.
    """
    book = books[0]
    plays, cost, model = book["plays"], book["cost"], book["model"]
    total = 0
    for k in range(len(action)):
        if action[k] < 0 or action[k] > plays:
            return False
        total += action[k]
    if total > plays:
        return False
    if book["detailed"]:
        for k in range(len(action)):
            arms[k]["wanted"] = action[k]
        if total > book["available"]:
            total = book["available"]
            scale_down(action, total)
    gap = scale = 0.0
    for k in range(len(action)):
        a, arm = action[k], arms[k]
        if len(curves):
            mean = curves[k, min(a, curves.shape[1] - 1)]
            reward[k] = mean + arm["sigma"] * noise[row, k] if a else 0.0
            if mean != arm["best_mean"]:
                gap += arm["best_mean"] - mean
                scale += abs(arm["best_mean"]) + abs(mean)
        else:
            served = min(a, arm["capacity"])
            if a == 0:
                reward[k] = 0.0
            elif model == ADDITIVE:
                reward[k] = served * arm["utility"] + arm["sigma"] * noise[row, k]
            elif model == PER_PLAY:
                reward[k] = served * (arm["utility"] + arm["sigma"] * noise[row, k])
            else:
                reward[k] = served if noise[row, k] < arm["utility"] else 0.0
            missed = (arm["best"] - served) * arm["utility"]
            gap += missed
            scale += abs(missed)
    if book["detailed"] == BY_ARM:
        for k in range(len(action)):
            a, arm = action[k], arms[k]
            mean = min(a, arm["capacity"]) * arm["utility"]
            if len(curves):
                mean = curves[k, min(a, curves.shape[1] - 1)]
            arm["loss"] = arm["best_mean"] - mean + cost * (a - arm["best"])
    overspent = cost * (total - book["best_plays"])
    gap += overspent
    _count_round(books, arms, marks, action, gap if gap > TIE * (scale + abs(overspent)) else 0.0)
    return True


def _note_round(
    books: Records, arms: Records, marks: Records, action: Ints, gap: float, best: float
) -> None:
    """Count a round that an environment has valued."""
    note_best(books, best)
    _count_round(books, arms, marks, action, gap)


@jit
def _sum_bounds(arms: Records, marks: Records, first: int, end: int) -> None:
    lower = upper = 0.0
    for k in range(len(arms)):
        lower += arms[k]["lower"]
        upper += arms[k]["upper"]
    for row in range(first, end):
        marks[row]["lower"], marks[row]["upper"] = lower, upper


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
    if marks[book["mark"] - 1]["round"] == book["round"]:
        _sum_bounds(arms, marks, book["mark"] - 1, book["mark"])


@jit
def skip(books: Records, arms: Records, marks: Records, until: int) -> None:
    """The closed form: the last round, and the last bounds, repeat up to round `until`."""
    book = books[0]
    first, rounds, over = book["mark"], until - book["round"], 0.0
    for k in range(len(arms)):
        over += max(arms[k]["applied"] - arms[k]["capacity"], 0)
    book["overload"] += over * rounds
    _add_by_arm(arms, rounds)
    _pass_rounds(books, marks, until)
    if book["bounded"] and book["mark"] > first:
        _sum_bounds(arms, marks, first, book["mark"])


NOTE_ROUND = Kernel(_note_round)
PLAY = Kernel(play.py_func)  # type: ignore[attr-defined]
NOTE_BOUNDS = Kernel(note_bounds.py_func)  # type: ignore[attr-defined]
SCALE_DOWN = Kernel(scale_down.py_func)  # type: ignore[attr-defined]
SKIP = Kernel(skip.py_func)  # type: ignore[attr-defined]
