"""Numbers as people type and read them."""

import re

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
