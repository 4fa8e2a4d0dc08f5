"""The ledger of regret, convergence and metrics, and the compiled loop over rounds.

The stepped loop records its rounds with the same functions, which is why both give identical
numbers. A change to any result here must raise `SIMULATOR_VERSION`.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from capbench.common import limits
from capbench.common.values import Floats, Ints, Records
from capbench.compiling.binding import Program
from capbench.compiling.clock import ROUND
from capbench.compiling.global_generators import Traces, Words
from capbench.compiling.jit import jit
from capbench.compiling.numba_internals import call
from capbench.contracts.environment import TIE
from capbench.contracts.kernels import BEST_VALUE, BOUNDS, REGRET, SELECT, SKIP, STEP, UPDATE, VALUE
from capbench_tracking.measures import ROUND_ROW

TOTALS = np.dtype(
    [
        ("plays", "i8"),
        ("round", "i8"),  # the rounds played so far
        ("checkpoint", "i8"),  # the next row of the rounds table to fill
        # Regret is `banked + gap × streak`, so skipped rounds give the same float as played ones.
        ("banked", "f8"),
        ("gap", "f8"),
        ("streak", "i8"),
        ("last_miss", "i8"),  # the last round whose action was not the best
        # Likewise the best values add up to `best_banked + best × (round − best_from)`.
        ("best_banked", "f8"),
        ("best", "f8"),
        ("best_from", "i8"),
        # And the values to `value_banked + value × (round − value_from)`.
        ("value_banked", "f8"),
        ("value", "f8"),
        ("value_from", "i8"),
        ("has_best", "i8"),  # whether the world gives a best value; without, all gaps are 0
        ("bounded", "i8"),  # whether the policy reported bounds after the last round
        ("changes_seen", "i8"),  # the world's own count of changes
        ("changed_at", "i8"),  # the last round in which an arm changed
        ("episodes", "i8"),  # the number of such rounds
        ("recovering", "i8"),  # the rounds since the first of them that fell short
        ("last_overload", "i8"),
        ("overload", "f8"),
        ("moves", "f8"),
        # These three are worked out at the end, if there are both bounds and capacities.
        ("is_judged", "i8"),
        ("all_met_since", "i8"),  # the round from which all bounds have met, else 0
        ("wrong", "i8"),  # the arms whose bounds exclude their capacity
        # The rest steers the compiled loop.
        ("until", "i8"),  # the last round to play
        ("stop_at_change", "i8"),
        ("settled", "i8"),
        ("has_bounds", "i8"),
        ("watches_draws", "i8"),  # whether it is noted who draws from the global generators
        ("in_world", "i8"),  # whether an error would be the environment's
        ("world", "i8"),
        ("world_block", "i8"),
    ]
)

# A compiled policy: there is one for each player of a decentralised problem, or else just one.
PLAYER = np.dtype(
    [(name, "i8") for name in ("policy", "policy_block", "observer", "observer_block", "settled")]
)
# What has been seen of one global random generator.
DRAWS = np.dtype([("mark", "i8"), ("by_policy", "i8"), ("by_both", "i8")])
SHORTFALL = 0.01  # of the best value: a round that loses more has not recovered
LARGEST = limits.MAGNITUDE * limits.PLAYS * limits.ARMS  # of a reward or a value
_ROUNDING = 1e-9  # relative: how far a value may pass the best before that is a mistake
_STEPS_A_CALL = 2**15  # rounds × arms, so that Ctrl-C and progress get their turn

PLAY_ROUND, BEGIN_ROUND, RECORD_ROUND, RECORD_BOUNDS, LOOP, START, FINISH = range(7)  # the tasks
OK, ILLEGAL, BAD_REWARD, BAD_VALUE, ABOVE_BEST, BAD_CAPACITY, BAD_SKIP, SOME_BEST = range(8)
SHARED_GENERATOR = 8
PAUSED = -1


class Ledger(NamedTuple):
    """A trial's running totals. Without a trace, its size does not depend on the horizon.

    Attributes:
        action, reward, values, most_to_skip: what passes between a policy and a world. The
            rows of an action and of a reward are laid end to end.
        draws: a row for each of the global random generators.
        groups: the most plays of each row.
        wanted: the last action as it was asked for.
        by_arm, applied: the sum of the rows as they were played, in this round and the last.
        capacity, changes, regret_by_arm: the world's own arrays, or empty ones.
        last_capacity: the capacities of the round before.
        since: the round from which an arm's bounds have met at its capacity, else 0.
        played, lost: each arm's plays and regret so far. They are kept only for a replay.
        actions, rewards: the trace, or empty arrays.
    """

    totals: Records
    checkpoints: Records
    players: Records
    draws: Records
    groups: Ints
    action: Ints
    reward: Floats
    values: Floats
    most_to_skip: Ints
    wanted: Ints
    by_arm: Ints
    applied: Ints
    capacity: Ints
    last_capacity: Ints
    changes: Ints
    lower: Ints
    upper: Ints
    since: Ints
    regret_by_arm: Floats
    played: Floats
    lost: Floats
    actions: Ints
    rewards: Floats


@lru_cache(maxsize=64)
def _blank_checkpoints(horizon: int) -> bytes:
    if horizon <= 256:
        rounds = np.arange(1, horizon + 1)
    else:
        dense = np.geomspace(48, horizon, 80, endpoint=False).round().astype(np.int64)
        rounds = np.unique([*range(1, 49), *dense, *(horizon * np.arange(1, 129) // 128)])
    checkpoints = np.zeros(len(rounds), ROUND_ROW)
    checkpoints["round"] = rounds
    checkpoints[["regret", "lower", "upper", "best_total"]] = np.nan
    return checkpoints.tobytes()


def blank_checkpoints(horizon: int) -> Records:
    """The rows of the rounds table, with only their rounds filled in."""
    return np.frombuffer(bytearray(_blank_checkpoints(horizon)), ROUND_ROW)


@jit(fast=True, inline=False)
def _fill_checkpoints(
    totals: Any, checkpoints: Records, lower: Ints, upper: Ints, until: int
) -> None:
    for row in checkpoints[totals["checkpoint"] :]:
        if row["round"] > until:
            break
        streak = totals["streak"] + row["round"] - totals["round"]
        same_value = row["round"] - totals["value_from"]
        same_best = row["round"] - totals["best_from"]
        row["value"] = totals["value_banked"] + totals["value"] * same_value
        if totals["has_best"]:
            row["regret"] = totals["banked"] + totals["gap"] * streak
            row["best_total"] = totals["best_banked"] + totals["best"] * same_best
        row["changed_at"] = totals["changed_at"] if totals["changed_at"] else np.nan
        if totals["bounded"]:
            _sum_bounds(row, lower, upper)
        totals["checkpoint"] += 1


@jit(fast=True)
def _pass_rounds(ledger: Ledger, rounds: int) -> None:
    """Count some rounds that are all like the last."""
    totals, checkpoints = ledger.totals[0], ledger.checkpoints
    until = totals["round"] + rounds
    coming = totals["checkpoint"]
    if coming < len(checkpoints) and checkpoints[coming]["round"] <= until:
        _fill_checkpoints(totals, checkpoints, ledger.lower, ledger.upper, until)
    if totals["episodes"] and totals["gap"] > SHORTFALL * abs(totals["best"]):
        totals["recovering"] += rounds
    if totals["gap"] > 0:
        totals["last_miss"] = until
    totals["overload"] += float(totals["last_overload"]) * rounds
    for k in range(len(ledger.played)):
        ledger.played[k] += float(ledger.applied[k]) * rounds
    for k in range(len(ledger.lost)):
        ledger.lost[k] += ledger.regret_by_arm[k] * rounds
    totals["streak"] += rounds
    totals["round"] = until


@jit(fast=True, inline=False)
def _sum_bounds(row: Any, lower: Ints, upper: Ints) -> None:
    row["lower"] = row["upper"] = 0.0
    for k in range(len(lower)):
        row["lower"] += lower[k]
        row["upper"] += upper[k]


@jit(fast=True)
def _has_moved(draws: Any, words: Words) -> bool:
    """Whether anything has drawn from a global generator since this was last asked."""
    mark = (np.int64(words[1]) << 32) + (np.int64(words[-1]) << 10) + words[0]
    has_moved: bool = mark != draws["mark"]
    draws["mark"] = mark
    return has_moved


@jit(fast=True)
def _note_policys_draws(ledger: Ledger, traces: Traces) -> None:
    """Before the world is called, all draws since its last call are the policy's."""
    if ledger.totals[0]["watches_draws"]:
        for place in range(len(traces)):
            draws = ledger.draws[place]
            draws["by_policy"] |= _has_moved(draws, traces[place])


@jit(fast=True)
def _worlds_draws_fault(ledger: Ledger, traces: Traces) -> int:
    """After the world is called, it must not have drawn numbers that the policy had shifted."""
    if ledger.totals[0]["watches_draws"]:
        for place in range(len(traces)):
            draws = ledger.draws[place]
            if _has_moved(draws, traces[place]) and draws["by_policy"]:
                draws["by_both"] = True
                return SHARED_GENERATOR
    return OK


@jit(fast=True)
def _start_watching_draws(ledger: Ledger, traces: Traces) -> None:
    ledger.totals[0]["watches_draws"] = True
    for place in range(len(traces)):
        _has_moved(ledger.draws[place], traces[place])


@jit(fast=True)
def _fault(ledger: Ledger) -> int:
    """What is wrong with the step that the world has given, or `OK`."""
    value, best, regret = ledger.values[VALUE], ledger.values[BEST_VALUE], ledger.values[REGRET]
    is_finite, least = True, 0
    for k in range(len(ledger.reward)):
        is_finite &= abs(ledger.reward[k]) <= LARGEST
    for k in range(len(ledger.capacity)):
        least = min(least, ledger.capacity[k])
    if not is_finite:
        return BAD_REWARD
    if not abs(value) <= LARGEST or abs(best) > LARGEST:
        return BAD_VALUE
    if ledger.totals[0]["round"] and ledger.totals[0]["has_best"] == math.isnan(best):
        return SOME_BEST
    allowed = max(_ROUNDING * max(abs(value), abs(best)), 1e-12)
    if (
        value - best > allowed
        or regret < 0
        or abs(best - value - regret) > allowed + _ROUNDING * regret
    ):
        return ABOVE_BEST
    return BAD_CAPACITY if least < 0 else OK


@jit(fast=True)
def _sum_rows(ledger: Ledger) -> None:
    """Add up each arm's plays over the groups. With one group, the two are one array."""
    arms = len(ledger.by_arm)
    if len(ledger.groups) > 1:
        for k in range(arms):
            ledger.by_arm[k] = 0
            for place in range(k, len(ledger.action), arms):
                ledger.by_arm[k] += ledger.action[place]


@jit(fast=True)
def _record_values(ledger: Ledger) -> None:
    """Take the round's value, best value and regret. Where one differs, bank its last stretch."""
    totals = ledger.totals[0]
    value = ledger.values[VALUE]
    best = ledger.values[BEST_VALUE]
    gap = ledger.values[REGRET]
    if value != totals["value"]:
        totals["value_banked"] += totals["value"] * (totals["round"] - totals["value_from"])
        totals["value"] = value
        totals["value_from"] = totals["round"]
    totals["has_best"] = not math.isnan(best)
    if math.isnan(best):
        best = 0.0
        gap = 0.0
    elif math.isnan(gap):
        gap = best - value if best - value > TIE * (abs(best) + abs(value)) else 0.0
    if gap != totals["gap"]:
        totals["banked"] += totals["gap"] * totals["streak"]
        totals["gap"] = gap
        totals["streak"] = 0
    if best != totals["best"]:
        totals["best_banked"] += totals["best"] * (totals["round"] - totals["best_from"])
        totals["best"] = best
        totals["best_from"] = totals["round"]


@jit(fast=True)
def _record_arms(ledger: Ledger) -> None:
    """Count the round's overload, and any change of the arms since the round before."""
    totals = ledger.totals[0]
    has_changed = False
    overload = 0
    for k in range(len(ledger.capacity)):
        has_changed |= ledger.capacity[k] != ledger.last_capacity[k]
        overload += max(ledger.by_arm[k] - ledger.capacity[k], 0)
    totals["last_overload"] = overload
    if has_changed:
        for k in range(len(ledger.capacity)):
            ledger.last_capacity[k] = ledger.capacity[k]
    if len(ledger.changes):
        has_changed |= ledger.changes[0] != totals["changes_seen"]
        totals["changes_seen"] = ledger.changes[0]
    if has_changed and totals["round"]:  # The first round only sets the start.
        totals["episodes"] += 1
        totals["changed_at"] = totals["round"] + 1


@jit(fast=True)
def _record_moves(ledger: Ledger) -> None:
    """Count the plays that arms have gained or those that they have lost, whichever are more."""
    totals = ledger.totals[0]
    gained = 0
    net_change = 0
    for k in range(len(ledger.by_arm)):
        change = ledger.by_arm[k] - ledger.applied[k]
        gained += max(change, 0)
        net_change += change
        ledger.applied[k] = ledger.by_arm[k]
    if totals["round"]:  # The first round only sets the start.
        totals["moves"] += max(gained, gained - net_change)


@jit(fast=True)
def _record_round(ledger: Ledger, traces: Traces) -> int:
    """Count the round that the world has just played."""
    fault = _worlds_draws_fault(ledger, traces) or _fault(ledger)
    if fault:
        return fault
    totals = ledger.totals[0]
    _sum_rows(ledger)
    _record_values(ledger)
    _record_arms(ledger)
    _record_moves(ledger)
    if len(ledger.actions):
        for k in range(len(ledger.action)):
            ledger.actions[totals["round"], k] = ledger.action[k]
            ledger.rewards[totals["round"], k] = ledger.reward[k]
    totals["bounded"] = 0
    _pass_rounds(ledger, 1)
    return OK


@jit(fast=True)
def _record_bounds(ledger: Ledger) -> None:
    """Count the bounds that the policy has reported after the round just played."""
    totals, since = ledger.totals[0], ledger.since
    totals["bounded"], now, plays = 1, totals["round"], totals["plays"]
    for k in range(len(ledger.capacity)):
        capacity = min(ledger.capacity[k], plays)
        have_met = (ledger.lower[k] == capacity) & (ledger.upper[k] == capacity)
        since[k] = (since[k] if since[k] else now) if have_met else 0
    if ledger.checkpoints[totals["checkpoint"] - 1]["round"] == now:
        _sum_bounds(ledger.checkpoints[totals["checkpoint"] - 1], ledger.lower, ledger.upper)


@jit(fast=True)
def _play_round(ledger: Ledger, traces: Traces) -> int:
    """Have a compiled world play the action, and count the round."""
    totals, action = ledger.totals[0], ledger.action
    arms = len(ledger.by_arm)
    for row, plays in enumerate(ledger.groups):
        total, is_legal = 0, True
        for k in range(np.uint64(row * arms), np.uint64(row * arms + arms)):  # these index faster
            is_legal &= (action[k] >= 0) & (action[k] <= plays)
            total += action[k]
            ledger.wanted[k] = action[k]
        if not is_legal or total > plays:
            return ILLEGAL
    totals["in_world"] = 1
    _note_policys_draws(ledger, traces)
    call(totals["world"], totals["world_block"], STEP)
    fault = _record_round(ledger, traces)
    totals["in_world"] = fault != OK
    return fault


@jit(fast=True)
def _skip_rounds(ledger: Ledger, traces: Traces) -> int:
    """Have a compiled world pass over the rounds in which a settled action keeps its value."""
    totals = ledger.totals[0]
    ledger.most_to_skip[0] = totals["until"] - totals["round"]
    totals["in_world"] = 1
    _note_policys_draws(ledger, traces)
    skipped = call(totals["world"], totals["world_block"], SKIP)
    if not 0 <= skipped <= ledger.most_to_skip[0]:
        return BAD_SKIP
    fault = _worlds_draws_fault(ledger, traces)
    if fault:
        return fault
    totals["in_world"] = 0
    _pass_rounds(ledger, skipped)
    return OK


@jit(fast=True)
def _select_actions(ledger: Ledger) -> None:
    """Have each player fill its row of the action. A settled one's stays as it was asked for."""
    totals = ledger.totals[0]
    for k in range(len(ledger.action)):
        ledger.action[k] = ledger.wanted[k]
    totals["settled"] = True
    for player in ledger.players:
        if not player["settled"]:
            if player["observer"]:
                call(player["observer"], player["observer_block"], 0)
            player["settled"] = call(player["policy"], player["policy_block"], SELECT)
            totals["settled"] &= player["settled"]


@jit(fast=True)
def _update_players(ledger: Ledger, was_asked: bool) -> None:
    """Have the players learn from the round. Bounds stay those of the first settled round."""
    for player in ledger.players:
        if not player["settled"]:
            call(player["policy"], player["policy_block"], UPDATE)
    if ledger.totals[0]["has_bounds"]:
        if was_asked:
            call(ledger.players[0]["policy"], ledger.players[0]["policy_block"], BOUNDS)
        _record_bounds(ledger)


@jit(fast=True)
def _loop(ledger: Ledger, position: Ints, traces: Traces) -> int:
    """Play a compiled pair up to a round. A settled policy, of any kind, only repeats itself."""
    totals = ledger.totals[0]
    episodes = totals["episodes"]
    for _ in range(1 + _STEPS_A_CALL // len(ledger.action)):
        if totals["round"] >= totals["until"]:
            return OK
        position[ROUND] = totals["round"] + 1
        is_asked = not totals["settled"]
        _select_actions(ledger)
        fault = _play_round(ledger, traces)
        if fault:
            return fault
        _update_players(ledger, is_asked)
        if totals["stop_at_change"] and totals["episodes"] != episodes:
            return OK
        if totals["settled"] and not len(ledger.actions):  # a trace needs every round's rewards
            fault = _skip_rounds(ledger, traces)
            if fault:
                return fault
    return PAUSED


@jit(fast=True)
def _finish(ledger: Ledger) -> None:
    """Compare the last bounds with the capacities."""
    totals, have_all_met = ledger.totals[0], True
    totals["is_judged"] = totals["bounded"] > 0 and len(ledger.capacity) > 0
    for k in range(len(ledger.capacity) if totals["is_judged"] else 0):
        capacity = min(ledger.capacity[k], totals["plays"])
        totals["wrong"] += ledger.lower[k] > capacity or ledger.upper[k] < capacity
        have_all_met &= ledger.since[k] > 0
        totals["all_met_since"] = max(totals["all_met_since"], ledger.since[k])
    if not have_all_met:
        totals["all_met_since"] = 0


@jit(fast=True)
def _entry(task: int, given: Any) -> int:
    ledger, position, traces = given
    if task == PLAY_ROUND:
        return _play_round(ledger, traces)
    if task == BEGIN_ROUND:
        _note_policys_draws(ledger, traces)
        return OK
    if task == RECORD_ROUND:
        return _record_round(ledger, traces)
    if task == START:
        _start_watching_draws(ledger, traces)
        return OK
    if task == RECORD_BOUNDS:
        _record_bounds(ledger)
        return OK
    if task == FINISH:
        _finish(ledger)
        return OK
    return _loop(ledger, position, traces)


PROGRAM = Program(_entry)
