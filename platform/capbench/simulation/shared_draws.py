"""Noticing that a world and a policy draw from one global random generator.

The world's noise would then depend on how much the policy draws, and so differ between policies.
"""

import numpy as np

from capbench.common.values import Record
from capbench.compiling.global_generators import Traces, Words
from capbench.compiling.jit import jit
from capbench.simulation.ledger import Ledger


@jit(fast=True)
def _has_moved(draws: Record, words: Words) -> bool:
    """Whether anything has drawn from a global generator since this was last asked."""
    # The position in the generator's state changes with each draw, and its words with each refill.
    mark = (np.int64(words[1]) << 32) + (np.int64(words[-1]) << 10) + words[0]
    has_moved: bool = mark != draws["mark"]
    draws["mark"] = mark
    return has_moved


@jit(fast=True)
def note_policys_draws(ledger: Ledger, traces: Traces) -> None:
    """Before the world is called, all draws since its last call are the policy's."""
    if ledger.totals[0]["watches_draws"]:
        for generator in range(len(traces)):
            draws = ledger.draws[generator]
            draws["by_policy"] |= _has_moved(draws, traces[generator])


@jit(fast=True)
def has_world_drawn_after_policy(ledger: Ledger, traces: Traces) -> bool:
    """After the world is called, tell whether it drew numbers that the policy had shifted."""
    if ledger.totals[0]["watches_draws"]:
        for generator in range(len(traces)):
            draws = ledger.draws[generator]
            if _has_moved(draws, traces[generator]) and draws["by_policy"]:
                draws["by_both"] = True
                return True
    return False


@jit(fast=True)
def start_watching_draws(ledger: Ledger, traces: Traces) -> None:
    ledger.totals[0]["watches_draws"] = True
    for generator in range(len(traces)):
        _has_moved(ledger.draws[generator], traces[generator])
