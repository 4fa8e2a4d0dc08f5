"""YAML as people save it, read into plain data with the line of every key.

PyYAML composes the nodes, and we say what a plain value means. Its own meanings are YAML 1.1's
(`no` as false, `010` as 8, `1e-3` as text), and a 1.2 library would read the label 1.10 as 1.1.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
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
_TEXT_KEYS = ("name", "label", "description", "from", "print")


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
        builder = _Builder(document, text)
        for node in yaml.compose_all(text, _Loader):
            value = builder.value(node, ())
            if value is not None and document.data is not None:
                raise builder.error(node, (), "a file holds one scenario; this is a second")
            document.data = document.data if value is None else value
    except RecursionError:
        raise document.error((), f"is nested more than {limits.NESTING} deep") from None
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
    elif "alias" in cause or "anchor" in str(error.context):
        cause += " An alias needs one anchor of its name above it."
    elif error.context_mark and re.search("flow|quoted", error.context or ""):
        line = error.context_mark.line
        cause += " Is a bracket or a quote that opens on this line left open?"
    elif error.context_mark and "simple key" in (error.context or ""):
        line = error.context_mark.line
        cause += " A key needs a colon and a space after it."
    else:
        cause += " Check the indentation, and put text that holds ': ' in quotes."
    return document.error_at(line + 1, (), cause)


class _Loader(yaml.BaseLoader):
    def resolve(self, *arguments: Any) -> None:
        """A node has a tag only if the file gives it one."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Stop early: PyYAML's time grows with the square of the depth."""
        if len(self.states) > 2 * limits.NESTING + 5:
            raise RecursionError
        return super().compose_node(parent, index)


class _Builder:
    def __init__(self, document: Document, text: str) -> None:
        self._document, self._text, self._values = document, text, 0
        self._built: dict[tuple[Any, int], tuple[Any, int]] = {}  # by node and depth, with its size

    def error(self, node: Any, key: Key, cause: str) -> InputError:
        return self._document.error_at(node.start_mark.line + 1, key, cause)

    def value(self, node: Any, key: Key, as_text: bool = False) -> Any:
        self._values += 1
        self._check_size(key)
        if len(key) > limits.NESTING:
            raise self.error(node, key[:3], f"is nested more than {limits.NESTING} deep")
        if node.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.error(node, key, f"YAML tags such as {node.tag} are not allowed")
        if not isinstance(node, yaml.ScalarNode):
            return self._collection(node, key)
        if node.style or node.tag or (as_text and node.value):
            return node.value
        number = number_in(node.value)
        return _WORDS.get(node.value, node.value) if number is None else number

    def _check_size(self, key: Key) -> None:
        if self._values > limits.VALUES:
            cause = f"passes {limits.VALUES:,} values, aliases expanded"
            raise self._document.error(key[:1], cause)

    def _collection(self, node: Any, key: Key) -> Any:
        """An alias is built once, but counts every time."""
        if known := self._built.get((node, len(key))):
            self._values += known[1]
            self._check_size(key)
            return known[0]
        before, is_list = self._values, isinstance(node, yaml.SequenceNode)
        value = self._list(node, key) if is_list else self._mapping(node, key)
        self._built[node, len(key)] = value, self._values - before
        return value

    def _list(self, node: Any, key: Key) -> list[Any]:
        items = []
        for place, item in enumerate(node.value):
            self._document.lines[*key, place] = item.start_mark.line + 1
            items.append(self.value(item, (*key, place)))
        # `[1,5, 2,5]` is more likely two numbers with decimal commas than four.
        gaps = [self._text[a.end_mark.index : b.start_mark.index] for a, b in pairwise(node.value)]
        pairs = zip(gaps, pairwise(map(type, items)), strict=True)
        if (",", (int, int)) in pairs and any(gap.startswith(", ") for gap in gaps):
            advice = "Write decimals with a point, or put a space after every comma"
            raise self.error(node, key, f"has a comma between two digits. {advice}")
        return items

    def _mapping(self, node: Any, key: Key) -> dict[Any, Any]:
        own, merged, lines = dict[Any, Any](), dict[Any, Any](), dict[Any, int]()
        for left, right in node.value:
            if not isinstance(left, yaml.ScalarNode):
                raise self.error(left, key, "a key must be a word or a number")
            name = self.value(left, key, as_text=key[-1:] == ("curves",))
            place, start = (*key, name), left.start_mark.index
            if name in lines:
                raise self.error(left, place, f"is given twice; first on line {lines[name]}")
            lines[name] = self._document.lines[place] = left.start_mark.line + 1
            as_text = name in _TEXT_KEYS and "params" not in key and "sweep" not in key
            value = self.value(right, place, as_text)
            if value is None and re.fullmatch(r"\d,\d", self._text[start - 2 : start + 1]):
                raise self.error(left, key, "has a comma in a number. Write decimals with a point")
            if name != "<<" or left.style:
                own[name] = value
                continue
            for other in reversed(value if isinstance(value, list) else [value]):
                if not isinstance(other, dict):
                    raise self.error(left, place, "can merge only mappings")
                merged.update(other)
        return {**merged, **own}
