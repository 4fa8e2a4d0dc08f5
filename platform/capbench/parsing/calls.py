"""The call form of a policy's name: ``orch(estimator=tight)``."""

import json
import re
import sys
from collections.abc import Mapping
from typing import Any

from capbench.errors import InputError
from capbench.parsing.reader import read_value

# The parameters are the first bracket that opens with `key=` or is empty. A path may hold others.
_CALL = re.compile(r"(?P<name>.+?)\s*\((?P<params>\s*(?:\w+\s*=.*)?)\)", re.DOTALL)
_POLICY_AS_VALUE = re.compile(r"[\w./:-]+\(\s*\w+\s*=.*\)", re.DOTALL)
_ENDS_AS_A_FILE = re.compile(r"\.py(:[\w.]+)?$")
# A token is a whole quoted text, or any one other character.
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|.""", re.DOTALL)
_SQUARE_BRACKETS = {"(": "[", ")": "]"}
_BARE_WORD = re.compile(r"[^\W\d][\w.\-/]*")
_WORDS_WITH_A_MEANING = ("true", "false", "null", "none", "inf", "nan")


def split_call(text: str) -> tuple[str, dict[str, Any]]:
    """Return the name and the parameters in a text such as ``orch(delta=0.1)``."""
    text = text.strip()
    call = _CALL.fullmatch(text)
    if call is None:
        if "(" in text and not _ENDS_AS_A_FILE.search(text):
            raise InputError(
                f"cannot read {text!r}. Write parameters as name(key=value,key=value), "
                "and in a YAML [list] put that in quotes"
            )
        return text, {}
    params = {}
    for assignment in _split_at_commas(call["params"]):
        key, equals, value = map(str.strip, assignment.partition("="))
        if not equals or not key.isidentifier():
            raise InputError(
                f"{text}: {assignment!r} is not key=value. Write decimals with a point"
            )
        if key in params:
            raise InputError(f"{text}: {key} is given twice")
        params[key] = _read_parameter(value)
    return call["name"], params


def _split_at_commas(text: str) -> list[str]:
    """Split a text at each comma outside quotes and brackets, and leave out the empty parts."""
    parts = [""]
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("[", "{", "("):
            depth += 1
        elif token in ("]", "}", ")"):
            depth -= 1
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def _read_parameter(text: str) -> object:
    """A policy with parameters of its own stays text. All else is YAML, with tuples as lists."""
    if _POLICY_AS_VALUE.fullmatch(text):
        return text
    return read_value(_TOKEN.sub(lambda token: _SQUARE_BRACKETS.get(token[0], token[0]), text))


def spelled(value: object) -> str:
    """Return plain data as it is written in a label, in a form that reads back the same."""
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        pairs = (f"{spelled(key)}: {spelled(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, str) and _needs_no_quotes(value):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < sys.maxsize:
        value = int(value)
    return json.dumps(value, ensure_ascii=False)


def _needs_no_quotes(text: str) -> bool:
    return bool(_BARE_WORD.fullmatch(text)) and text.lower() not in _WORDS_WITH_A_MEANING


def call_form(name: str, params: Mapping[str, object]) -> str:
    """Return ``name(key=value,…)``, which is a default label and what a command line takes."""
    assignments = ",".join(f"{key}={spelled(value)}" for key, value in sorted(params.items()))
    return f"{name}({assignments})" if params else name
