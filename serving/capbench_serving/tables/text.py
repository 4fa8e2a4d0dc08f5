"""Users' text: how it is compared, ordered and shown."""

import re
import unicodedata

# Marks without width, and the colour codes of a table that was copied from a terminal.
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]|\x1b\\[[0-9;]*m")


def tidy(text: str) -> str:
    """`text` on one line, with single spaces between its words."""
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def folded(text: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(".")


def natural(text: str) -> list[tuple[str, int, str]]:
    """A key to sort by that puts `gpu 2` before `gpu 10`."""
    parts = re.findall(r"([^0-9]*)0*([0-9]*)", text.casefold())
    return [(word, len(digits), digits) for word, digits in parts]


def printable(text: str) -> str:
    """`text` with escapes for whatever would end a comment or steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """A cell or a name inside a message."""
    return repr(text if len(text) <= 80 else text[:79] + "…")


def listed(texts: list[str], most: int = 12) -> str:
    """Some of `texts` for a message."""
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more
