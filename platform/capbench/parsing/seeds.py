"""Seeds as a scenario or a flag gives them: a count, a range or a list."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import FieldError
from capbench.parsing.notation import number_in

_FORMS = "give a count (20), an inclusive range (1000..1199) or a list ([3, 5])"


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
