"""An instance that changes, in compiled code: its arms, its demand, and each best action."""

import math
from typing import NamedTuple

import numpy as np

from capbench.model import limits
from capbench.model.arrays import Floats, Ints, Records
from capbench.model.instance import Instance
from capbench.simulation.kernels import Kernel, jit
from capbench.simulation.ledger import note_best, note_bounds, play, skip

NEVER = limits.HORIZON + 2


class Terrain(NamedTuple):
    """What it takes to find the best action again. Each is empty where it is not needed.

    Attributes:
        demand: the plays at each step.
        points: each curve's plays and mean rewards, from (0, 0), with the last point repeated.
        layers: by arm and plays, the most that this arm and the later ones make of those plays.
    """

    demand: Ints
    points: Floats
    layers: Floats


_FLAT = Terrain(np.empty(0, np.int64), np.empty((0, 0, 0)), np.empty((0, 0)))


def terrain_of(instance: Instance) -> Terrain:
    """The terrain before the first round."""
    terrain = _FLAT
    if instance.demand is not None:
        terrain = terrain._replace(demand=np.array(instance.demand["plays"], np.int64))
    if instance.curves is None or instance._is_static:
        return terrain
    most = max(map(len, instance._points))
    padded = [[(0, 0), *curve, *curve[-1:] * (most - len(curve))] for curve in instance._points]
    budget = min(instance.plays, sum(instance._reach))
    layers = np.zeros((instance.arms + 1, budget + 1))
    return terrain._replace(points=np.array(padded, np.float64), layers=layers)


@jit
def _stretch(means: Floats, points: Floats, scale: float) -> None:
    """Tabulate s·f(a/s)."""
    i = 0
    for a in range(len(means)):
        x = a / scale if scale else 0.0
        while i + 1 < len(points) and points[i + 1, 0] <= x:
            i += 1
        mean = points[i, 1]
        if i + 1 < len(points):
            slope = (points[i + 1, 1] - mean) / (points[i + 1, 0] - points[i, 0])
            mean += slope * (x - points[i, 0])
        means[a] = scale * mean


@jit
def _layer(own: Floats, later: Floats, means: Floats, cost: float) -> None:
    """One arm's step of the dynamic programme."""
    for n in range(len(own)):
        own[n] = later[n]
    record = 0.0
    for a in range(1, min(len(means), len(own))):
        net = means[a] - cost * a
        if net > record:  # otherwise fewer plays do as well
            record, shifted = net, own[a:]
            for n in range(len(shifted)):
                offer = later[n] + net
                shifted[n] = offer if offer > shifted[n] else shifted[n]


@jit
def _best_on_curves(arms: Records, curves: Floats, layers: Floats, plays: int, cost: float) -> None:
    left = min(plays, layers.shape[1] - 1)
    for k in range(len(arms)):
        best, most = 0, layers[k + 1, left]
        for a in range(1, min(left + 1, curves.shape[1])):
            offer = layers[k + 1, left - a] + (curves[k, a] - cost * a)
            if offer > most:
                best, most = a, offer
        arms[k]["best"], arms[k]["best_mean"] = best, curves[k, best]
        left -= best


@jit
def best_on_capacities(arms: Records, plays: int, cost: float) -> None:
    """Fill the arms by falling utility. An insertion sort, since one arm at a time moves."""
    for i in range(1, len(arms)):
        k, j = arms[i]["order"], i
        while j > 0:
            ahead = arms[j - 1]["order"]
            lead = arms[ahead]["utility"] - arms[k]["utility"]
            if lead > 0 or (lead == 0 and ahead < k):
                break
            arms[j]["order"] = ahead
            j -= 1
        arms[j]["order"] = k
    for i in range(len(arms)):
        arm = arms[arms[i]["order"]]
        arm["best"] = min(arm["capacity"], plays) if arm["utility"] > cost else 0
        arm["best_mean"] = arm["best"] * arm["utility"]
        plays -= arm["best"]


@jit
def _differ(arms: Records, changes: Records) -> bool:
    """Whether some changes, just made, have left an arm other than it was."""
    found = False
    for i in range(len(changes)):
        arm = arms[changes[i]["arm"]]
        for place, now in enumerate((float(arm["size"]), arm["utility"], arm["scale"])):
            found |= arm["was"][place] != now
            arm["was"][place] = now
    return found


@jit
def advance(
    books: Records,
    arms: Records,
    curves: Floats,
    changes: Records,
    demand: Ints,
    points: Floats,
    layers: Floats,
) -> None:
    """Make the changes that are due in the coming round, and note when the next are."""
    book = books[0]
    t = book["round"] + 1
    stale = len(arms) - 1 if t == 1 else -1  # the last arm that is new
    first = book["cursor"]
    while book["cursor"] < len(changes) and changes[book["cursor"]]["at"] <= t:
        change = changes[book["cursor"]]
        book["cursor"] += 1
        k = change["arm"]
        stale = max(stale, k)
        if not math.isnan(change["capacity"]):
            arms[k]["size"] = change["capacity"]
            arms[k]["capacity"] = min(arms[k]["size"], book["plays"])
        if not math.isnan(change["utility"]):
            arms[k]["utility"] = change["utility"]
        if not math.isnan(change["scale"]):
            arms[k]["scale"] = change["scale"]
            _stretch(curves[k], points[k], change["scale"])
    if _differ(arms, changes[first : book["cursor"]]) and t > 1:
        book["episodes"] += 1
        book["changed_at"] = t
    book["due"] = changes[book["cursor"]]["at"] if book["cursor"] < len(changes) else NEVER

    before = book["available"]
    if len(demand):
        step = (t - 1) // book["demand_every"]
        book["available"] = demand[step % len(demand)]
        book["due"] = min(book["due"], (step + 1) * book["demand_every"] + 1)
    if stale < 0 and book["available"] == before:
        return
    if len(curves):
        for k in range(stale, -1, -1):
            _layer(layers[k], layers[k + 1], curves[k], book["cost"])
        _best_on_curves(arms, curves, layers, book["available"], book["cost"])
    else:
        best_on_capacities(arms, book["available"], book["cost"])
    best, book["best_plays"] = 0.0, 0
    for k in range(len(arms)):
        book["best_plays"] += arms[k]["best"]
        best += arms[k]["best_mean"] - book["cost"] * arms[k]["best"]
    note_best(books, best)


@jit
def keep(actions: Ints, rewards: Floats, t: int, action: Ints, reward: Floats) -> None:
    """Write a round into the trace, if there is one."""
    if len(actions):
        for k in range(len(action)):
            actions[t, k], rewards[t, k] = action[k], reward[k]


def _hold(
    book: Records,
    arms: Records,
    curves: Floats,
    marks: Records,
    changes: Records,
    demand: Ints,
    points: Floats,
    layers: Floats,
    actions: Ints,
    rewards: Floats,
    lower: Ints,
    upper: Ints,
    action: Ints,
    reward: Floats,
    noise: Floats,
    until: int,
) -> None:
    """Repeat a settled policy's action and bounds up to a round.

    Only the first round after each change is played, and the closed form gives the rest. With a
    trace all are played, each on its row of `noise`.
    """
    now = book[0]
    start = now["round"]
    while now["round"] < until:
        t = now["round"]
        if t + 1 >= now["due"]:
            advance(book, arms, curves, changes, demand, points, layers)
        for k in range(len(arms)):
            action[k] = arms[k]["wanted"]
        play(book, arms, curves, marks, action, noise, t - start if len(actions) else 0, reward)
        keep(actions, rewards, t, action, reward)
        if len(lower):
            note_bounds(book, arms, marks, lower, upper)
        if not len(actions):
            skip(book, arms, marks, min(until, now["due"] - 1))


ADVANCE = Kernel(advance.py_func)  # type: ignore[attr-defined]
HOLD = Kernel(_hold)
