"""Checking a list of changes as a user gives it, and making a `Schedule` of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from capbench.common import limits
from capbench.common.values import real, whole
from capbench.errors import FieldError, below, nearest
from capbench.worlds.changes import VALUES, Arms, Change, Rule, Schedule, Start
from capbench.worlds.draws import Draw, DrawKind

_LARGEST_INT64 = 2**63 - 1


def schedule_of(items: object, arms: Arms, *, drawn: bool = False) -> Schedule:
    """Check some changes to some arms.

    Only with `drawn`, as in a scenario, may a change recur, lack an arm or hold a `Draw`.
    """
    if isinstance(items, str) or not isinstance(items, Sequence):
        raise FieldError("changes", "must be a list, as in [{at: 100, arm: 0, capacity: 3}]")
    listed = []
    rules = []
    latest_start = Start()  # The schedule checks it against the horizon, once that is known.
    for position, item in enumerate(items):
        change = below(f"changes[{position}]", _checked_change, item, arms, drawn)
        # Without `at`, a change that recurs first comes after one whole period.
        first_round = change.get("at", change.get("every", 0) + 1)
        start = Start(first_round, position, "at" if "at" in change else "every")
        latest_start = max(latest_start, start)
        has_draw = any(isinstance(value, Draw) for value in change.values())
        if has_draw or "every" in change or "arm" not in change:
            rules.append(_rule_of(change, first_round))
        else:
            listed.append(change)
    listed.sort(key=lambda change: change["at"])
    return Schedule(arms, tuple(listed), tuple(rules), latest_start)


def _rule_of(change: Change, first_round: int) -> Rule:
    draws = []
    for name in VALUES:
        if name in change:
            value = change[name]
            draw = value if isinstance(value, Draw) else Draw(DrawKind.CHOICE, (value,))
            draws.append((name, draw))
    return Rule(first_round, change.get("every", 0), change.get("arm"), tuple(draws))


def _checked_change(item: object, arms: Arms, drawn: bool) -> dict[str, Any]:
    if not isinstance(item, Mapping):
        raise FieldError("", "must be a mapping, as in {at: 100, arm: 0, capacity: 3}")
    changeable = ("capacity", "utility") if isinstance(arms, int) else ("scale",)
    _check_keys(item, changeable, drawn)
    change: dict[str, Any] = {}
    for key in ("at", "every", "arm", *changeable):
        if key not in item:
            continue
        if key == "arm":
            change[key] = _arm_number(item[key], arms)
        elif drawn and isinstance(item[key], Draw):
            change[key] = item[key]
        else:
            change[key] = value_of(key, item[key], key)
    return change


def _check_keys(item: Change, changeable: Sequence[str], drawn: bool) -> None:
    known = ("at", "every", "arm", *changeable)
    for key in item:
        if key == "every" and not drawn:
            raise FieldError(key, "needs a scenario. List each change here with its own `at`")
        if key in VALUES and key not in changeable:
            cause = f"does not fit these arms: change their {' or '.join(changeable)}"
            raise FieldError(key, cause)
        if key not in known:
            raise FieldError(str(key), f"is not a key of a change. {nearest(str(key), known)}")
    if "at" not in item and "every" not in item:
        raise FieldError("at", "is missing: give the round from which the change holds")
    if "arm" not in item and not drawn:
        raise FieldError("arm", "is missing")
    if item.keys().isdisjoint(changeable):
        raise FieldError("", f"changes nothing: give a {' or a '.join(changeable)}")


def value_of(quantity: str, value: object, key: str) -> float:
    """Check one number of a change or of a draw, such as a `capacity`. An error names `key`."""
    if quantity in ("at", "every"):
        return whole(key, value, 1, limits.HORIZON)
    if quantity == "capacity":
        return whole(key, value, 0, limits.PLAYS)
    return real(key, value, 0 if quantity == "scale" else -limits.MAGNITUDE)


def _arm_number(given: object, arms: Arms) -> int:
    """Return the number of an arm that is given by its number, or by the name of its curve."""
    names = () if isinstance(arms, int) else arms
    count = arms if isinstance(arms, int) else len(arms)
    if isinstance(given, str) and given in names:
        return names.index(given)
    if isinstance(given, str) and not given.isdecimal():
        hint = nearest(given, names) if names else "Only curves have names: give its number."
        raise FieldError("arm", f"there is no arm {given!r}. {hint}")
    arm = whole("arm", int(given) if isinstance(given, str) else given, 0, _LARGEST_INT64)
    if str(arm) in names and names.index(str(arm)) != arm:
        raise FieldError(
            "arm", f"could be a place or a name. For the name, write '{arm}' in quotes"
        )
    if arm >= count:
        raise FieldError("arm", f"there is no arm {arm}. The arms count from 0 to {count - 1}")
    return arm
