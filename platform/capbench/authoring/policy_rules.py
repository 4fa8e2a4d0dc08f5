"""The rules of a policy's contract. Each function returns a fault, or None if it holds."""

from collections.abc import Callable

from capbench.authoring.policy_trials import Players, RecordingPolicy
from capbench.errors import PolicyError
from capbench.simulation.checking import checked_bounds

_ADVICE_ON_BOUNDS = "Return two arrays of whole numbers with 0 ≤ lower ≤ upper, or None"


def broken_promise(player: RecordingPolicy) -> str | None:
    """A policy must keep its action from the first round in which it is settled."""
    promises = player.promises[: len(player.actions)]
    if not any(promises):
        return None
    rounds_before = promises.index(True)
    settled_round = rounds_before + 1
    promised = player.actions[rounds_before]
    for round_number, action in enumerate(player.actions[rounds_before:], settled_round):
        if action != promised:
            return (
                f"it was settled in round {settled_round} and played {promised}, but in round "
                f"{round_number} it plays {action}. Set `settled` only once select() can never "
                "change, or the regret will be wrong"
            )
    return None


def malformed_bounds(player: RecordingPolicy) -> str | None:
    """Any bounds that a policy reports must be whole numbers with 0 ≤ lower ≤ upper."""
    for round_number, bounds in enumerate(player.bounds, 1):
        if bounds is None:
            continue
        try:
            lower, upper = checked_bounds(bounds, player.problem.arms)
        except PolicyError as error:
            return f"round {round_number}: {error}. {_ADVICE_ON_BOUNDS}"
        is_malformed = (lower < 0) | (lower > upper)
        if is_malformed.any():
            arm = is_malformed.argmax()
            return (
                f"round {round_number}: arm {arm} has the bounds {lower[arm]} and {upper[arm]}. "
                f"{_ADVICE_ON_BOUNDS}"
            )
    return None


def unrepeatable(first: Players, again: Players) -> str | None:
    """Two trials with one seed must have the same actions."""
    first_actions = [player.actions for player in first]
    repeated_actions = [player.actions for player in again]
    if first_actions == repeated_actions:
        return None
    return (
        "two trials with one seed played different actions. Draw from self.rng and not from a "
        "generator of your own, and keep no state in the class or the module"
    )


def first_fault(rule: Callable[[RecordingPolicy], str | None], players: Players) -> str | None:
    """Return the fault of the first player that breaks a rule."""
    for player in players:
        fault = rule(player)
        if fault:
            return fault
    return None
