"""Text with mathematics in it, as figures and LaTeX tables take it."""

import re
from collections.abc import Sequence


class Printed(str):
    r"""Text with mathematics between dollars. A dollar sign is `\$`. Any other str is plain."""

    @classmethod
    def of(cls, *parts: object) -> "Printed":
        """Some parts in a row, of which the plain ones stay plain."""
        return cls("".join(p if isinstance(p, cls) else str(p).replace("$", r"\$") for p in parts))

    @property
    def pieces(self) -> list[str]:
        """Plain text and mathematics by turns, beginning and ending with text."""
        pieces = re.split(r"(?<!\\)\$", self)
        return [p if place % 2 else p.replace(r"\$", "$") for place, p in enumerate(pieces)]


def short(key: str) -> str:
    """A key of a setting as its name shows it."""
    return key.removeprefix("instance.").removeprefix("environment.")


def assignments(pairs: Sequence[tuple[str, object]]) -> Printed:
    """As in `η = 1, arms = 5`."""
    return Printed(", ".join(Printed.of(name, " = ", value) for name, value in pairs))
