"""The keys of a scenario and the values that each may take."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from capbench.common import limits
from capbench.common.streams import NOISES
from capbench.common.values import one_of, real, whole
from capbench.contracts.problem import REWARDS
from capbench.errors import FieldError, nearest
from capbench.parsing.notation import comma_hint, number_in
from capbench.parsing.reader import Key
from capbench.parsing.seeds import parse_seeds
from capbench.scenario.setting import Family
from capbench.worlds.changes import VALUES, checked_demand, schedule_of
from capbench.worlds.curves import Curve, checked_curves
from capbench.worlds.draws import Draw


class Fault(Exception):
    """What is wrong at a key."""

    def __init__(self, key: Key, cause: str) -> None:
        self.key = key
        self.cause = cause


def _unquoted(value: Any) -> Any:
    if hint := comma_hint(value):
        raise FieldError("", f"cannot be {value!r}{hint}")
    if value is None:
        raise FieldError("", "has no value")
    number = number_in(value) if isinstance(value, str) else None
    return value if number is None else number


def _whole(least: int, most: int) -> PlainValidator:
    return PlainValidator(lambda value: whole("", _unquoted(value), least, most))


def _amount(value: Any) -> float:
    return real("", _unquoted(value), 0)


def _word(choices: Sequence[str]) -> PlainValidator:
    return PlainValidator(lambda v: one_of("", re.sub("[_ ]", "-", str(v).lower()), choices))


def _name(value: Any) -> str:
    if not isinstance(value, str) or not 1 <= len(value.strip()) <= 200:
        raise FieldError("", "must be text of 1 to 200 characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in value.strip()):
        raise FieldError("", "must be one line, without control characters")
    return unicodedata.normalize("NFC", value.strip())


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise FieldError("", "must be text: put it in quotes")
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _draw(key: str, value: Any, *, of_change: bool = False) -> Draw | float:
    def number(item: Any, kind: str = "") -> float:
        if key == "capacity":
            return whole("", _unquoted(item), 0 if of_change else 1, limits.PLAYS)
        if key == "scale":
            real("", _unquoted(item), 0)
        if kind == "integers":
            return whole("", _unquoted(item), -(10**15), 10**15)
        return real("", _unquoted(item))

    if isinstance(value, list) and of_change:
        raise FieldError("", f"must be one value. To draw among several write {{choice: {value}}}")
    if isinstance(value, list):
        if not 1 <= len(value) <= limits.ARMS:
            raise FieldError("", f"must list from 1 to {limits.ARMS:,} arms")
        return Draw("list", tuple(map(number, value)))
    kinds = ["integers", "choice", *(["uniform", "loguniform"] if key != "capacity" else [])]
    if isinstance(value, str) and (span := re.fullmatch(r"(\d+) *(?:\.\.|-) *(\d+)", value)):
        raise FieldError("", f"write a range as {{integers: [{span[1]}, {span[2]}]}}")
    if not isinstance(value, dict):
        return number(value)
    if len(value) != 1:
        raise FieldError("", f"must have exactly one of: {', '.join(kinds)}")
    ((kind, items),) = value.items()
    if kind not in kinds:
        raise FieldError(str(kind), f"is no way to draw a {key}. {nearest(str(kind), kinds)}")
    if not isinstance(items, list) or not items or (kind != "choice" and len(items) != 2):
        form = "[first, second, …]" if kind == "choice" else "[low, high], with decimal points"
        raise FieldError(kind, f"must be a list: {form}")
    values = tuple(number(item, kind) for item in items)
    if kind != "choice" and values[0] > values[1]:
        raise FieldError(kind, f"the range is reversed. Write [{items[1]}, {items[0]}]")
    if kind == "loguniform" and values[0] <= 0:
        raise FieldError(kind, "must start above 0")
    return Draw(kind, values)


def ranges_of(value: Any) -> dict[str, Draw]:
    """A `tune`: for each parameter, a draw. A choice may be among values of any kind."""
    if not isinstance(value, dict):
        raise FieldError("", "must be a mapping, as in {window: {integers: [5, 200]}}, or {}")
    ranges = {}
    for name, given in value.items():
        choices = given.get("choice") if isinstance(given, dict) and len(given) == 1 else None
        try:
            if not isinstance(given, dict):
                raise FieldError(
                    "", "must be one of {integers, uniform, loguniform, choice}: [...]"
                )
            is_choice = isinstance(choices, list) and choices
            draw = Draw("choice", tuple(choices or ())) if is_choice else _draw("parameter", given)
        except FieldError as error:
            raise FieldError(f"{name}.{error.key}".rstrip("."), error.cause) from None
        assert isinstance(draw, Draw)
        ranges[str(name)] = draw
    return ranges


def _sigma(value: Any) -> float | tuple[float, ...]:
    return tuple(map(_amount, value)) if isinstance(value, list) else _amount(value)


def _changes(items: Any) -> Any:
    """Numbers and draws are read here. What they mean is checked against the arms later."""
    changes = []
    for place, item in enumerate(items if isinstance(items, list) else [items]):
        changes.append(item.copy() if isinstance(item, dict) else item)
        for key in item if isinstance(item, dict) else ():
            try:
                if key in VALUES:
                    changes[-1][key] = _draw(key, item[key], of_change=True)
                elif key in ("at", "every"):
                    changes[-1][key] = _unquoted(item[key])
            except FieldError as error:
                raise FieldError(f"changes[{place}].{key}", error.cause) from None
    return changes


def _demand(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        value = {
            k: list(map(_unquoted, v)) if isinstance(v, list) else _unquoted(v)
            for k, v in value.items()
        }
    return checked_demand(value, limits.PLAYS)


def _curves(value: Any) -> dict[str, Curve]:
    if isinstance(value, dict):
        value = {name: _points(name, points) for name, points in value.items()}
    try:
        return checked_curves(value)
    except FieldError as error:
        raise FieldError(error.key.removeprefix("curves").removeprefix("."), error.cause) from None


def _points(name: str, points: Any) -> Any:
    if not isinstance(points, dict):
        return points
    try:
        unquoted = {_unquoted(plays): _unquoted(mean) for plays, mean in points.items()}
    except FieldError as error:
        raise FieldError(name, f"a point {error.cause}. Write points as {{1: 40}}") from None
    if len(unquoted) < len(points):
        raise FieldError(name, "gives one number of plays twice")
    return unquoted


def _plays(value: Any) -> int | float:
    """An int for a number of plays, a float for a ratio."""
    if not isinstance(value, dict):
        number = _unquoted(value)
        if isinstance(number, float) and number % 1 > 0:
            raise FieldError("", f"must be a whole number. For a ratio write {{ratio: {number}}}")
        return whole("", number, 1, limits.PLAYS)
    if list(value) != ["ratio"]:
        raise FieldError("", "must be a number, or a ratio to total capacity as in {ratio: 1.1}")
    if (ratio := _amount(value["ratio"])) == 0:
        raise FieldError("ratio", "must be above 0")
    return ratio


def _memory(value: Any) -> int:
    try:
        return int(
            TypeAdapter(ByteSize).validate_python(f"{str(value).lower().removesuffix('b')}b")
        )
    except ValidationError:
        raise FieldError("", f"must be a size such as 4GB or 512MiB, not {value!r}") from None


def _mapping(value: Any) -> dict[Any, Any]:
    if value is not None and not isinstance(value, dict):
        raise FieldError("", "must be a mapping of keys to values")
    return value or {}


def _settings(value: Any) -> list[dict[Any, Any]]:
    if not isinstance(value, list | None) or not all(isinstance(row, dict) for row in value or ()):
        raise FieldError("", "must be a list of mappings, as in [{horizon: 100, arms: 5}]")
    return value or []


def _sweep(value: Any) -> dict[Any, list[Any]]:
    sweep = {}
    for key, values in _mapping(value).items():
        values = values.tolist() if hasattr(values, "tolist") else values  # an array or a Series
        if not isinstance(values, list | tuple | range) or not values:
            raise FieldError(str(key), "must be a list of the values to try, as in [10, 20]")
        if values[limits.ENTRIES :]:
            raise FieldError(str(key), f"has more than {limits.ENTRIES:,} values, the limit")
        sweep[key] = list(values)
    return sweep


Amount = Annotated[float, PlainValidator(_amount)]
Name = Annotated[str, PlainValidator(_name)]
Sweep = Annotated[dict[Any, list[Any]], PlainValidator(_sweep)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            hint = " A colon needs a space after it." if ":" in str(data) else ""
            raise FieldError(
                "", f"must be a mapping with keys {', '.join(cls.model_fields)}.{hint}"
            )
        for key, value in data.items():
            if key not in cls.model_fields:
                spaced = value is None and ":" in str(key)
                hint = "A colon needs a space after it." if spaced else ""
                raise FieldError(
                    str(key), f"is not a key here. {hint or nearest(str(key), cls.model_fields)}"
                )
        # `null` for a key that has no default value means "leave it out".
        return {
            k: v
            for k, v in data.items()
            if v is not None or cls.model_fields[k].default is not None
        }


class InstanceKeys(_Keys):
    arms: Annotated[int | None, _whole(1, limits.ARMS)] = None
    capacity: Annotated[Any, PlainValidator(lambda value: _draw("capacity", value))] = None
    utility: Annotated[Any, PlainValidator(lambda value: _draw("utility", value))] = None
    curves: Annotated[Any, PlainValidator(_curves)] = None
    plays: Annotated[int | float, PlainValidator(_plays)]
    cost: Amount = 0.0
    sigma: Annotated[Any, PlainValidator(_sigma)] = None
    reward: Annotated[str, _word(REWARDS)] = "additive"
    noise: Annotated[str, _word(NOISES)] = "gaussian"
    assumed_sigma: Amount | None = None
    seed: Annotated[int | None, _whole(0, limits.SEED)] = None
    changes: Annotated[Any, PlainValidator(_changes)] = None
    demand: Annotated[Any, PlainValidator(_demand)] = None

    def _count(self) -> int:
        counts = {} if self.arms is None else {"arms": self.arms}
        for key in ("capacity", "utility"):
            given = getattr(self, key)
            if self.curves is not None and given is not None:
                raise FieldError(key, "cannot stand beside curves: give one or the other")
            if self.curves is None and given is None:
                raise FieldError(key, "is missing: give capacity and utility, or curves")
            if isinstance(given, Draw) and given.kind == "list":
                counts[key] = len(given.values)
        if self.curves is not None:
            counts["curves"] = len(self.curves)
        if isinstance(self.sigma, tuple):
            counts["sigma"] = len(self.sigma)
        if not counts:
            raise FieldError("arms", "is missing, and no list gives the number of arms")
        first, arms = next(iter(counts.items()))
        for key, count in counts.items():
            if count != arms:
                raise FieldError(key, f"has {count} values, but {first} gives {arms} arms")
        return arms

    def family(self, horizon: int) -> Family:
        """The family of instances that these keys describe."""
        arms = self._count()
        capacity, utility = (
            Draw("list", (given,) * arms) if isinstance(given, int | float) else given
            for given in (self.capacity, self.utility)
        )
        ratio = self.plays if isinstance(self.plays, float) else None
        drawn: dict[str, Any] = {
            "arms": arms,
            "capacity": capacity,
            "utility": utility,
            "ratio": ratio,
        }
        if isinstance(self.sigma, tuple) and len(set(self.sigma)) == 1:
            drawn["sigma"] = self.sigma[0]
        drawn["changes"] = None
        if self.changes:
            schedule = schedule_of(self.changes, tuple(self.curves or ()) or arms, drawn=True)
            drawn["changes"] = replace(schedule, horizon=horizon)
        return Family(**{**dict(self), **drawn, "plays": None if ratio else self.plays})


class SettingKeys(_Keys):
    horizon: Annotated[int, _whole(1, limits.HORIZON)]
    instance: InstanceKeys | None = None
    environment: Any = None

    @model_validator(mode="before")
    @classmethod
    def _one_world(cls, data: dict[str, Any]) -> Any:
        given = [key for key in ("instance", "environment") if data.get(key) is not None]
        if len(given) == 2:
            raise FieldError(
                "environment",
                "cannot stand beside `instance`: give one or the other. "
                "An environment's own parameters are set as environment.NAME",
            )
        if not given and "horizon" in data:
            raise FieldError("instance", "is missing: give an instance or an environment")
        return data

    @model_validator(mode="after")
    def _every_draw_is_an_instance(self) -> Self:
        try:
            if self.instance is not None:
                family = self.instance.family(self.horizon)
                family.extreme(min), family.extreme(max)
                if family.changes is not None:
                    family.changes.check(self.horizon)
        except FieldError as error:
            raise FieldError(f"instance.{error.key}", error.cause) from None
        return self


class ScenarioKeys(_Keys):
    """The top level. The horizon and the world are checked at each point of the sweep."""

    name: Name | None = None
    description: Annotated[str, PlainValidator(_text)] = ""
    horizon: Any = None
    seeds: Annotated[Sequence[int], PlainValidator(parse_seeds)] = range(20)
    instance: Any = None
    environment: Any = None
    settings: Annotated[Sequence[dict[Any, Any]], PlainValidator(_settings)] = ()
    sweep: Sweep = {}
    policies: Any = None
    metrics: Any = None
    originals: dict[str, str] = {}


class ResourceKeys(_Keys):
    cpus: Annotated[int, _whole(1, 10_000)] = 1
    gpus: Amount = 0.0
    memory: Annotated[int, PlainValidator(_memory)] = 0

    @model_validator(mode="after")
    def _whole_gpus(self) -> Self:
        if self.gpus > 1 and self.gpus % 1:
            raise FieldError("gpus", "must be a share of one GPU, or a whole number")
        return self


class PluginKeys(_Keys):
    name: Any
    params: Annotated[dict[Any, Any], PlainValidator(_mapping)] = {}


class _LabelledKeys(PluginKeys):
    label: Name | None = None
    sweep: Sweep = {}


class MetricKeys(_LabelledKeys):
    better: Annotated[str, _word(("lower", "higher"))] = "lower"


class PolicyKeys(_LabelledKeys):
    resources: ResourceKeys = ResourceKeys()
    tune: Annotated[dict[str, Draw] | None, PlainValidator(ranges_of)] = None
    tuned: Annotated[dict[Any, Any], PlainValidator(_mapping)] = {}


Keys = TypeVar("Keys", bound=_Keys)


def validated(keys: type[Keys], data: Any, at: Key = ()) -> Keys:
    """`data` as `keys`, or the first `Fault` in it."""
    try:
        return keys.model_validate(data)
    except ValidationError as errors:
        first = errors.errors()[0]
        key, error = (*at, *first["loc"]), first.get("ctx", {}).get("error")
        if not isinstance(error, FieldError):
            raise Fault(key, "is missing" if first["type"] == "missing" else first["msg"]) from None
        below: Key = (error.key,) if error.key else ()
        if error.key.startswith(("instance.", "changes[", "demand.")):
            below = tuple(
                int(p) if p.isdecimal() else p for p in re.findall(r"[^.[\]]+", error.key)
            )
        below = below[1:] if below[:1] == key[-1:] else below
        raise Fault((*key, *below), error.cause) from None
