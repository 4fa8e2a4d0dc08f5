"""A user's file as text."""

import io
import logging
from pathlib import Path

import charset_normalizer

from capbench.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_ANY_MESS = 10.0  # tables and YAML are mostly symbols, which the library would take for no text


def bytes_of(path: Path, most_bytes: int) -> bytes:
    """Return the content of a file, or refuse one that is larger than its limit."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > most_bytes:
        raise InputError(f"{path}: is larger than {most_bytes:,} bytes, the limit")
    return data


def decoded(data: bytes, path: Path) -> str:
    """Return the text in a file's content, with `\\n` for every line end."""
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=_ANY_MESS)
    # The library ranks by looks, and would take a lone € in UTF-8 for three letters of Windows.
    in_utf_8 = [reading for reading in readings if _is_utf_8(reading)]
    reading = next(iter([*in_utf_8, *readings]), None)
    if reading is None:
        raise InputError(f"{path}: is not text in UTF-8, UTF-16, UTF-32 or Windows-1252")
    if "utf_8" not in reading.could_be_from_charset and not reading.bom:
        logging.getLogger(__name__).warning(
            f"warning: {path} was read as {reading.encoding}. If its accents come out wrong, "
            "save it again as UTF-8."
        )
    return io.StringIO(str(reading), newline=None).read()


def _is_utf_8(reading: charset_normalizer.CharsetMatch) -> bool:
    """Plain letters in UTF-16 are valid UTF-8 too, but then have null characters between them."""
    return "utf_8" in reading.could_be_from_charset and "\0" not in str(reading)[:9]
