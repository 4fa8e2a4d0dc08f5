"""What a run holds, in the forms and within the lengths that MLflow accepts."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple


@lru_cache(maxsize=1024)
def safe_key(key: str) -> str:
    """A key that MLflow accepts on every system. Keys that had to change stay distinct."""
    safe = re.sub(r"[^\w.\- ]", "_", key)[:200]
    return key if safe == key else f"{safe}_{hashlib.sha256(key.encode()).hexdigest()[:6]}"


def _text(value: Any, most: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.replace("\0", "\\0")
    return text if len(text) <= most else text[: most - 1] + "…"


def as_params(params: Mapping[str, Any]) -> dict[str, str]:
    return {safe_key(key): _text(value, 6000) for key, value in params.items()}


def as_tags(tags: Mapping[str, Any]) -> dict[str, str]:
    return {key: _text(value, 5000) for key, value in tags.items()}


def as_metrics(metrics: Mapping[str, float | None]) -> dict[str, float]:
    return {safe_key(k): float(v) for k, v in metrics.items() if v is not None and math.isfinite(v)}


class Found(NamedTuple):
    """What a search gives of a run."""

    id: str
    artifacts: str
    started: int
    status: str
    tags: dict[str, str]


class NewRun(NamedTuple):
    """A run that is whole when it is added. Its `last` tags are written after all else."""

    name: str
    tags: Mapping[str, Any]
    last: Mapping[str, Any] = {}
    params: Mapping[str, Any] = {}
    metrics: Mapping[str, Any] = {}
    files: Mapping[str, bytes] = {}
    status: str = "FINISHED"
    started: int | None = None


class Point(NamedTuple):
    """One value of a metric."""

    key: str
    value: float
    step: int = 0
