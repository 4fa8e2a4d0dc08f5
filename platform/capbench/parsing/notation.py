"""Numbers and seeds as people type and read them."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import FieldError

_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*(\.\d*(_\d+)*)?|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_LONGEST_NUMBER = 400  # characters, which is enough to write out the largest float
_WITH_COMMA = re.compile(r"[+-]?[\d.]+(,[\d.]+)+")


def number_in(text: str) -> int | float | None:
    """Return the decimal number that a text spells (`2_000`, `1e-3`, `010`, `−1`), or None."""
    text = text.strip().replace("−", "-")
    if len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return None
    is_whole = text.lstrip("+-").replace("_", "").isdigit()
    try:
        return int(text) if is_whole else float(text)
    except ValueError:
        return None


def comma_hint(value: object) -> str:
    """Return what to add to a message about a value, if it looks like a number with a comma."""
    if isinstance(value, str) and _WITH_COMMA.fullmatch(value.strip()):
        return ". Write decimals with a point, and thousands without a comma"
    return ""


def counted(count: float, one: str, many: str = "") -> str:
    """Return a number with its noun, as in `1 seed`, `0.5 GPU` and `1,200 seeds`."""
    plural = many or f"{one}s"
    return f"{count:,.12g} {one if 0 < count <= 1 else plural}"


# The zero tells a count from a list: `1,200` may be two seeds, but nobody writes a seed as `000`.
_COUNT_WITH_COMMAS = re.compile(r"\d{1,3}(,0\d\d)(,\d{3})*")  # such as 1,000
_FORMS = "give a count (20), an inclusive range (1000..1199) or a list ([3, 5])"

GivenSeeds = int | str | Iterable[int]
"""A count, a range or a list, as Python's functions take them."""


class _Span(NamedTuple):
    """The seeds from one to another, both included."""

    first: int
    last: int


def parse_seeds(given: object) -> Sequence[int]:
    """Return the seeds of a count, a range or a list, in rising order."""
    items = _listed_seeds(given)
    if items is None:
        return range(whole("seeds", _as_number(given), 1, limits.TRIALS))
    spans = sorted(map(_span_of, items))
    if not spans:
        raise FieldError("seeds", f"is empty: {_FORMS}")
    if sum(span.last - span.first + 1 for span in spans) > limits.TRIALS:
        raise FieldError("seeds", f"may number at most {limits.TRIALS:,}")
    for span, following in pairwise(spans):
        if following.first <= span.last:
            raise FieldError("seeds", f"holds {following.first} twice")
    if len(spans) == 1:
        return range(spans[0].first, spans[0].last + 1)
    return [seed for span in spans for seed in range(span.first, span.last + 1)]


def _listed_seeds(given: object) -> Iterable[object] | None:
    """Return the seeds and the texts such as `3..5` that are given, or None for a count."""
    if isinstance(given, str):
        text = given.strip()
        if _COUNT_WITH_COMMAS.fullmatch(text):
            raise FieldError("seeds", f"write {text} without a comma")
        if text.startswith("[") or "," in text:
            return [part for part in text.strip("[]").split(",") if part.strip()]
        return [text] if ".." in text else None
    if isinstance(given, range) and given.step == 1 and given:  # It may be too long to go through.
        return [f"{given[0]}..{given[-1]}"]
    return given if isinstance(given, Iterable) and not isinstance(given, dict) else None


def _as_number(given: object) -> object:
    number = number_in(given) if isinstance(given, str) else given
    if number is None or isinstance(number, dict):
        raise FieldError("seeds", f"cannot be {given!r}: {_FORMS}")
    return number


def _span_of(item: object) -> _Span:
    ends = item.split("..", 1) if isinstance(item, str) else [item]
    first = whole("seeds", _as_number(ends[0]), 0, limits.SEED)
    last = whole("seeds", _as_number(ends[-1]), 0, limits.SEED)
    if first > last:
        raise FieldError("seeds", f"the range is reversed. Write {last}..{first}")
    return _Span(first, last)
