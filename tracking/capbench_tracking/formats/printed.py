"""Text with mathematics in it, as figures and LaTeX tables take it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_UNESCAPED_DOLLAR = re.compile(r"(?<!\\)\$")


class Piece(NamedTuple):
    """A stretch of plain text, or of mathematics without its dollars."""

    text: str
    is_math: bool


class Printed(str):
    r"""Text with mathematics between dollars. A dollar sign is `\$`. Any other str is plain."""

    @classmethod
    def of(cls, *parts: object) -> "Printed":
        """Join some parts, of which the plain ones stay plain."""
        texts = []
        for part in parts:
            texts.append(part if isinstance(part, cls) else str(part).replace("$", r"\$"))
        return cls("".join(texts))

    @property
    def pieces(self) -> list[Piece]:
        """Plain text and mathematics by turns. They end in text if every dollar is closed."""
        pieces = []
        for index, text in enumerate(_UNESCAPED_DOLLAR.split(self)):
            if index % 2:
                pieces.append(Piece(text, is_math=True))
            else:
                pieces.append(Piece(text.replace(r"\$", "$"), is_math=False))
        return pieces


def short(key: str) -> str:
    """Return a key of a setting as the setting's name shows it."""
    return key.removeprefix("instance.").removeprefix("environment.")


def assignments(pairs: Sequence[tuple[str, object]]) -> Printed:
    """Write some names and their values as in `η = 1, arms = 5`."""
    return Printed(", ".join(Printed.of(name, " = ", value) for name, value in pairs))
