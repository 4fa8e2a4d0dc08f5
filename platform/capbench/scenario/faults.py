"""A mistake at some key of a scenario, before it is known which line or flag that key came from."""

import re

from capbench.parsing.reader import Key


class Fault(Exception):
    """What is wrong at a key. `loading` turns it into an `InputError` with its place."""

    def __init__(self, key: Key, cause: str) -> None:
        self.key = key
        self.cause = cause


def key_of(text: str) -> Key:
    """Split the key of a `FieldError`, such as `changes[0].at`, into its parts.

    Only our own nested keys are split. Any other may be a name of the user's with dots in it.
    """
    if text.startswith(("changes[", "demand.")):
        parts = re.findall(r"[^.[\]]+", text)
        return tuple(int(part) if part.isdecimal() else part for part in parts)
    parts = text.split(".", 1) if text.startswith("curves.") else [text]
    return tuple(part for part in parts if part)
