"""Numbers and seeds as people type and read them."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import FieldError

_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*(\.\d*(_\d+)*)?|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_WITH_COMMA = re.compile(r"[+-]?[\d.]+(,[\d.]+)+")


def number_in(text: str) -> int | float | None:
    """The decimal number that `text` spells (`2_000`, `1e-3`, `010`, `−1`), or None."""
    text = text.strip().replace("−", "-")
    if len(text) > 400 or not _NUMBER.fullmatch(text):
        return None
    try:
        return int(text) if text.lstrip("+-").replace("_", "").isdigit() else float(text)
    except ValueError:
        return None


def comma_hint(value: object) -> str:
    """What to add to a message about `value`, if it looks like a number with a comma."""
    if isinstance(value, str) and _WITH_COMMA.fullmatch(value.strip()):
        return ". Write decimals with a point, and thousands without a comma"
    return ""


def counted(count: float, one: str, many: str = "") -> str:
    """A number with its noun: `1 seed`, `1,200 seeds`."""
    return f"{count:,.12g} {one if 0 < count <= 1 else many or one + 's'}"


_FORMS = "give a count (20), an inclusive range (1000..1199) or a list ([3, 5])"

GivenSeeds = int | str | Iterable[int]
"""A count, a range or a list, as Python's functions take them."""


def parse_seeds(given: object) -> Sequence[int]:
    """The seeds in rising order."""
    if isinstance(given, str):
        text = given.strip()
        if re.fullmatch(r"\d{1,3}(,0\d\d)(,\d{3})*", text):
            raise FieldError("seeds", f"write {text} without a comma")
        if text.startswith("[") or "," in text:
            given = [part for part in text.strip("[]").split(",") if part.strip()]
        elif ".." in text:
            given = [text]
    if isinstance(given, str | dict) or not isinstance(given, Iterable):
        return range(whole("seeds", _number(given), 1, limits.TRIALS))
    if isinstance(given, range) and given.step == 1 and given:
        given = [f"{given[0]}..{given[-1]}"]
    spans = sorted(map(_span, given))
    if not spans:
        raise FieldError("seeds", f"is empty: {_FORMS}")
    if sum(last - first + 1 for first, last in spans) > limits.TRIALS:
        raise FieldError("seeds", f"may number at most {limits.TRIALS:,}")
    for (_, end), (start, _) in pairwise(spans):
        if start <= end:
            raise FieldError("seeds", f"holds {start} twice")
    if len(spans) == 1:
        return range(spans[0][0], spans[0][1] + 1)
    return [seed for first, last in spans for seed in range(first, last + 1)]


def _number(given: object) -> object:
    number = number_in(given) if isinstance(given, str) else given
    if number is None or isinstance(number, dict):
        raise FieldError("seeds", f"cannot be {given!r}: {_FORMS}")
    return number


def _span(item: object) -> tuple[int, int]:
    ends = item.split("..", 1) if isinstance(item, str) else [item]
    first, last = (whole("seeds", _number(end), 0, limits.SEED) for end in (ends[0], ends[-1]))
    if first > last:
        raise FieldError("seeds", f"the range is reversed. Write {last}..{first}")
    return first, last
