"""Dotted keys, as `--set` and `sweep` use them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from capbench.errors import FieldError, InputError, argument, nearest
from capbench.parsing.reader import read_value
from capbench.plugins.plain import plain
from capbench.scenario.schema import InstanceKeys
from capbench_tracking.formats.printed import short

_DRAWS = ("integers", "choice", "uniform", "loguniform")
SETTING_KEYS = (
    "horizon",
    *(f"instance.{name}" for name in InstanceKeys.model_fields),
    "instance.plays.ratio",
    *(f"instance.capacity.{kind}" for kind in _DRAWS[:2]),
    *(f"instance.utility.{kind}" for kind in _DRAWS),
    "environment",
)
_TEXT_KEYS = ("name", "description", "seeds")
OTHER_KEYS = (*_TEXT_KEYS, "metrics", "objective")


def is_setting_key(key: str) -> bool:
    """Whether a full key defines a setting. `environment.NAME` is one of its parameters."""
    top, _, parameter = key.partition(".")
    return key in SETTING_KEYS or (top == "environment" and parameter.isidentifier())


def setting_key(key: object) -> str:
    """The full form of a key that defines a setting: `sigma` is `instance.sigma`."""
    for full in (str(key), f"instance.{key}"):
        if is_setting_key(full):
            return full
    hint = nearest(str(key).removeprefix("instance."), map(short, SETTING_KEYS))
    if str(key).startswith("instance."):
        hint = hint.replace("mean '", "mean 'instance.").replace("instance.horizon", "horizon")
    raise FieldError(str(key), f"is not a key of a setting. {hint}")


def parse_overrides(given: Iterable[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    """`KEY=VALUE` texts, or a mapping, as full keys and their values."""
    if isinstance(given, Mapping):
        pairs = [(key, as_in_a_file(value)) for key, value in given.items()]
    else:
        pairs = [_pair(text) for text in ([given] if isinstance(given, str) else given or ())]
    overrides = {}
    for key, value in pairs:
        try:
            if key.startswith("sweep."):
                full = "sweep." + setting_key(key.removeprefix("sweep."))
            else:
                full = key if key in OTHER_KEYS else setting_key(key)
        except FieldError as error:
            raise InputError(f"{argument('--set')} {error}") from None
        if full in overrides:
            raise InputError(f"{argument('--set')} {key}: is given twice")
        overrides[full] = value
    return overrides


def as_in_a_file(value: Any) -> Any:
    """Python's values as YAML would give them. Classes, paths and all under `params` stay."""
    if isinstance(value, Mapping):
        return {k: v if k == "params" else as_in_a_file(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_in_a_file, value))
    is_numbers = isinstance(value, range) or hasattr(value, "tolist")
    return plain(value) if is_numbers and not isinstance(value, type) else value


def _pair(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not value:
        raise InputError(f"{argument('--set')} {text}: write KEY=VALUE, as in instance.arms=10")
    try:
        return key, value if key in _TEXT_KEYS else read_value(value)
    except InputError as error:
        raise InputError(f"{argument('--set')} {text}: {error}") from None


def overlap(key: str, other: str) -> bool:
    """Whether two keys set the same thing, as `instance.plays` and `instance.plays.ratio` do."""
    return key.split(".")[:2] == other.split(".")[:2]


def apply(data: dict[str, Any], key: str, value: Any) -> None:
    """Set a full key in a scenario's data. What `data` shares with others is left as it is."""
    top, _, rest = key.partition(".")
    if not rest:
        data[top] = value
        return
    if top == "instance" and "." in rest:
        rest, kind = rest.split(".")
        value = {kind: value}
    below = data.get(top) or {}
    if isinstance(below, dict):  # otherwise the schema says what is wrong with it
        data[top] = {**below, rest: value}


def replaced(value: Any, texts: Mapping[str, str]) -> Any:
    """Plain data with some texts put in the place of others."""
    if isinstance(value, dict):
        return {key: replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list):
        return [replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value


def texts_in(data: Any) -> Iterator[str]:
    """Every text among the values of some plain data."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts_in(item)
