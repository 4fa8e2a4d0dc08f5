"""YAML as people save it, read into plain data with the line of every key.

PyYAML parses; the values are built here from its events. That keeps YAML 1.1's surprises out
(`no` as false, `010` as 8, `1e-3` as text), gives tags no way to run code, and lets every limit
apply before anything large is made.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from capbench.common import limits
from capbench.errors import InputError
from capbench.parsing.notation import number_in
from capbench.parsing.text import bytes_of, decoded

Key = tuple[Any, ...]
"""The way to a value: mapping keys and list positions."""

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL", "None"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], float("nan")),
    **dict.fromkeys([".inf", ".Inf", ".INF", "+.inf"], float("inf")),
    "-.inf": float("-inf"),
}
# Under these keys a plain value is text as typed: the label 1.10 is not the number 1.1.
_TEXT_KEYS = ("name", "label", "description")


def dotted(key: Key) -> str:
    """A key as a message shows it: `policies[1].params.delta`."""
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in key]
    return "".join(parts).removeprefix(".")


@dataclass
class Document:
    """Plain data and where it came from."""

    source: str
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)

    def error(self, key: Key, cause: str) -> InputError:
        """An error at the nearest line that is known for `key`."""
        known = next((key[:n] for n in range(len(key), 0, -1) if key[:n] in self.lines), ())
        return self.error_at(self.lines.get(known, 1), key, cause)

    def error_at(self, line: int, key: Key, cause: str) -> InputError:
        """An error at a given line."""
        place = f"{self.source}:{line}: " if self.source else ""
        return InputError(f"{place}{dotted(key)}: {cause}" if key else f"{place}{cause}")


def read_file(path: Path) -> Document:
    """Read a scenario file."""
    return read_text(decoded(bytes_of(path, limits.FILE_BYTES), path), str(path))


def read_value(text: str) -> Any:
    """Read one value from a command line, as it would be read in a file."""
    return read_text(text, "").data


def read_text(text: str, source: str) -> Document:
    """Read YAML text. `source` names it in messages."""
    document = Document(source)
    # Text pasted from a web page brings no-break spaces, and editors leave tabs at line ends.
    text = re.sub(r"(?m)(?<![ \t])[ \t]+$", "", text.replace("\u00a0", " ").rstrip("\x1a"))
    try:
        events = yaml.parse(text, Loader=yaml.SafeLoader)
        builder = _Builder(document, events, text)
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                value = builder.value(event, ())
                if value is not None and document.data is not None:
                    raise builder.error(event, (), "a file holds one scenario; this is a second")
                document.data = document.data if value is None else value
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(document, text, error) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise document.error_at(line, (), "holds a control character; is it text?") from None
    return document


def _syntax_error(document: Document, text: str, error: yaml.MarkedYAMLError) -> InputError:
    line = error.problem_mark.line if error.problem_mark else 0
    cause = f"not valid YAML: {error.problem}."
    content = "".join(text.split("\n")[line : line + 1])
    if content.startswith("```"):
        cause = "this is a Markdown fence, not YAML. Remove the lines that begin with ```."
    elif "\t" in content:
        cause = "YAML does not allow tabs here. Replace them with spaces."
    elif error.context_mark and re.search("flow|quoted", error.context or ""):
        line = error.context_mark.line
        cause += " Is a bracket or a quote that opens on this line left open?"
    elif error.context_mark and "simple key" in (error.context or ""):
        line = error.context_mark.line
        cause += " A key needs a colon and a space after it."
    else:
        cause += " Check the indentation, and put text that holds ': ' in quotes."
    return document.error_at(line + 1, (), cause)


class _Builder:
    def __init__(self, document: Document, events: Iterator[Any], text: str) -> None:
        self._document = document
        self._events = events
        self._text = text
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and height
        self._values = 0
        self._deepest = 0

    def error(self, event: Any, key: Key, cause: str) -> InputError:
        return self._document.error_at(event.start_mark.line + 1, key, cause)

    def _until(self, end: type) -> Iterator[Any]:
        return itertools.takewhile(lambda event: not isinstance(event, end), self._events)

    def _count(self, event: Any, key: Key, size: int, height: int) -> None:
        self._values += size
        self._deepest = max(self._deepest, len(key) + height)
        if self._values > limits.VALUES:
            raise self.error(event, key, f"passes {limits.VALUES:,} values, aliases expanded")
        if self._deepest > limits.NESTING:
            raise self.error(event, key[:3], f"is nested more than {limits.NESTING} deep")

    def value(self, event: Any, key: Key, as_text: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.error(event, key, f"no complete anchor &{event.anchor} stands above")
            value, size, height = self._anchors[event.anchor]
            self._count(event, key, size, height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.error(event, key, f"YAML tags such as {event.tag} are not allowed")
        before, outer, self._deepest = self._values, self._deepest, 0
        self._count(event, key, 1, 0)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, key, as_text)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._list(key)
        else:
            value = self._mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before, self._deepest - len(key))
        self._deepest = max(outer, self._deepest)
        return value

    def _scalar(self, event: Any, key: Key, as_text: bool) -> Any:
        if event.style or event.tag or (as_text and event.value):
            return event.value
        number = number_in(event.value)
        return _WORDS.get(event.value, event.value) if number is None else number

    def _list(self, key: Key) -> list[Any]:
        items: list[Any] = []
        tight, spaced, start = None, False, None
        for event in self._until(yaml.SequenceEndEvent):
            place = (*key, len(items))
            self._document.lines[place] = event.start_mark.line + 1
            items.append(self.value(event, place))
            if start is not None:
                between = self._text[start : event.start_mark.index]
                spaced |= between.startswith(", ")
                if between == "," and all(type(item) is int for item in items[-2:]):
                    tight = event
            start = event.end_mark.index
        if tight is not None and spaced:
            raise self.error(
                tight,
                key,
                "has a comma between two digits. Write decimals with a point, "
                "or put a space after every comma",
            )
        return items

    def _mapping(self, key: Key) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        lines: dict[Any, int] = {}
        for event in self._until(yaml.MappingEndEvent):
            if not hasattr(event, "value"):
                raise self.error(event, key, "a key must be a word or a number")
            name = self._scalar(event, key, as_text=key[-1:] == ("curves",))
            place = (*key, name)
            if name in lines:
                raise self.error(event, place, f"is given twice; first on line {lines[name]}")
            lines[name] = self._document.lines[place] = event.start_mark.line + 1
            as_text = name in _TEXT_KEYS and "params" not in key and "sweep" not in key
            value = self.value(next(self._events), place, as_text)
            start = event.start_mark.index
            if value is None and re.fullmatch(r"\d,\d", self._text[start - 2 : start + 1]):
                raise self.error(event, key, "has a comma in a number. Write decimals with a point")
            if name != "<<" or event.style:
                own[name] = value
                continue
            for other in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(other, dict):
                    raise self.error(event, place, "can merge only mappings")
                merged.update(other)
        return {**merged, **own}
