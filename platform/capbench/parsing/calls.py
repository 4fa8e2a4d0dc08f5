"""The call form of a policy's name: ``orch(estimator=tight)``."""

import json
import re
import sys
from collections.abc import Mapping
from typing import Any

from capbench.errors import InputError
from capbench.parsing.reader import read_value

# The parameters are the first bracket that opens with `key=` or is empty; a path may hold others.
_CALL = re.compile(r"(?P<name>.+?)\s*\((?P<params>\s*(?:\w+\s*=.*)?)\)", re.DOTALL)
_INNER = re.compile(r"[\w./:-]+\(\s*\w+\s*=.*\)", re.DOTALL)  # a policy as a parameter
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|.""", re.DOTALL)


def _square(token: re.Match[str]) -> str:
    return {"(": "[", ")": "]"}.get(token[0], token[0])


def split_call(text: str) -> tuple[str, dict[str, Any]]:
    """The name and the parameters."""
    text = text.strip()
    match = _CALL.fullmatch(text)
    if match is None:
        if "(" in text and not re.search(r"\.py(:[\w.]+)?$", text):
            raise InputError(
                f"cannot read {text!r}. Write parameters as name(key=value,key=value), "
                "and in a YAML [list] put that in quotes"
            )
        return text, {}
    parts, depth = [""], 0
    for token in _TOKEN.findall(match["params"]):
        depth += (token in "[{(") - (token in "]})")
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    params = {}
    for part in filter(str.strip, parts):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals or not key.isidentifier():
            raise InputError(
                f"{text}: {part.strip()!r} is not key=value. Write decimals with a point"
            )
        if key in params:
            raise InputError(f"{text}: {key} is given twice")
        params[key] = value if _INNER.fullmatch(value) else read_value(_TOKEN.sub(_square, value))
    return match["name"], params


def spelled(value: Any) -> str:
    """Plain data as it is written in a label, in a form that reads back the same."""
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelled(k)}: {spelled(v)}" for k, v in value.items()) + "}"
    is_word = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w.\-/]*", value)
    if is_word and value.lower() not in ("true", "false", "null", "none", "inf", "nan"):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < sys.maxsize:
        value = int(value)
    return json.dumps(value, ensure_ascii=False)


def call_form(name: str, params: Mapping[str, Any]) -> str:
    """``name(key=value,…)`` for plain data: a default label, and what a command line takes."""
    listed = ",".join(f"{key}={spelled(value)}" for key, value in sorted(params.items()))
    return f"{name}({listed})" if params else name
