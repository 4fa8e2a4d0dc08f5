"""The keys of a scenario and the values that each may take."""

import re
import unicodedata
from collections.abc import Callable, Sequence, Sized
from dataclasses import replace
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from capbench.common import limits
from capbench.common.values import one_of, real, whole
from capbench.errors import FieldError, InputError, below, nearest
from capbench.parsing.notation import comma_hint, number_in, parse_seeds
from capbench.parsing.reader import Key
from capbench.scenario.setting import Family
from capbench.worlds.changes import VALUES, schedule_of, value_of
from capbench.worlds.curves import checked_curves
from capbench.worlds.draws import Draw
from capbench_tracking.formats.printed import short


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


def _numbers(value: Any) -> Any:
    """With every number that was typed as text read, also in lists and mappings."""
    if isinstance(value, dict):
        read = {_unquoted(key): _numbers(item) for key, item in value.items()}
        if len(read) < len(value):
            raise FieldError("", "gives one number twice")
        return read
    return list(map(_numbers, value)) if isinstance(value, list) else _unquoted(value)


def _curves(value: Any) -> dict[str, dict[int, float]]:
    """An arm's name stays text, whatever it looks like."""
    if isinstance(value, dict):
        value = {name: below(name, _numbers, points) for name, points in value.items()}
    return {name: dict(curve) for name, curve in checked_curves(value).items()}


def _whole(least: int, most: int) -> PlainValidator:
    return PlainValidator(lambda value: whole("", _unquoted(value), least, most))


def _amount(value: Any) -> float:
    return real("", _unquoted(value), 0)


def _word(value: Any) -> str:
    return re.sub("[_ ]", "-", str(value).lower())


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


def _draw(key: str, value: Any, of_change: bool = False) -> Draw | float:
    def number(item: Any, kind: str = "") -> float:
        if kind == "integers" and key != "capacity":
            return whole("", value_of(key, _unquoted(item), ""), -(10**15), 10**15)
        return value_of(key, _unquoted(item), "")

    if isinstance(value, list) and of_change:
        raise FieldError("", f"must be one value. To draw among several write {{choice: {value}}}")
    if isinstance(value, list):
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
    return {str(name): below(name, _range, given) for name, given in value.items()}


def _range(given: Any) -> Any:
    if not isinstance(given, dict):
        raise FieldError("", "must be one of {integers, uniform, loguniform, choice}: [...]")
    if list(given) == ["choice"] and isinstance(given["choice"], list) and given["choice"]:
        return Draw("choice", tuple(given["choice"]))
    return _draw("parameter", given)


def _changes(items: Any) -> Any:
    """Numbers and draws are read here. What they mean is checked against the arms later."""

    def read(key: str, value: Any) -> Any:
        if key in VALUES:
            return _draw(key, value, of_change=True)
        return _unquoted(value) if key in ("at", "every") else value

    return [
        {key: below(f"changes[{place}].{key}", read, key, value) for key, value in item.items()}
        if isinstance(item, dict)
        else item
        for place, item in enumerate(items if isinstance(items, list) else [items])
    ]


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


def _better(value: Any) -> str:
    return one_of("", _word(value), ("lower", "higher"))


def _objective(value: Any) -> tuple[str, str]:
    """A column, and which way is better if the scenario says."""
    keys = value if isinstance(value, dict) else {"name": value}
    if "name" not in keys or keys.keys() - {"name", "better"}:
        raise FieldError("", "must be a column, or as in {name: metrics.served, better: higher}")
    return _name(keys["name"]), below("better", _better, keys["better"]) if keys.get(
        "better"
    ) else ""


def _printed(value: Any) -> str:
    text = _name(_text(value))
    if "$" in text:  # Matplotlib is slow to import
        from capbench_tracking.plots.style import check_printed

        _checked_by(check_printed, text)
    return text


def _names(value: Any) -> dict[str, str]:
    return {short(str(key)): below(key, _printed, name) for key, name in _mapping(value).items()}


def _style(value: Any) -> dict[Any, Any]:
    from capbench_tracking.plots.style import check_style

    _checked_by(check_style, style := _mapping(value))
    return style


def _checked_by(check: Callable[[Any], None], value: Any) -> None:
    try:
        check(value)
    except InputError as error:
        raise FieldError("", str(error)) from None


Amount = Annotated[float, PlainValidator(_amount)]
Numbers = Annotated[Any, PlainValidator(_numbers)]
Name = Annotated[str, PlainValidator(_name)]
Sweep = Annotated[dict[Any, list[Any]], PlainValidator(_sweep)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = {field.alias or name: field for name, field in cls.model_fields.items()}
        if not isinstance(data, dict):
            hint = " A colon needs a space after it." if ":" in str(data) else ""
            raise FieldError("", f"must be a mapping with keys {', '.join(known)}.{hint}")
        for key, value in data.items():
            if key not in known:
                spaced = value is None and ":" in str(key)
                hint = "A colon needs a space after it." if spaced else nearest(str(key), known)
                raise FieldError(str(key), f"is not a key here. {hint}")
        # `null` for a key that has no default value means "leave it out".
        return {k: v for k, v in data.items() if v is not None or known[k].default is not None}


class InstanceKeys(_Keys):
    """A family of bandits, of which each seed draws one.

    Attributes:
        arms: K. By default the length of the ``capacity`` or ``utility`` list.
        capacity: a number, a list with one for each arm, ``{integers: [low, high]}`` with both
            ends included, or ``{choice: [...]}``.
        utility: the same, or ``{uniform: [low, high]}`` or ``{loguniform: [low, high]}``.
        curves: ``{name: {plays: mean reward}}``, in place of the three keys above.
        plays: N, or ``{ratio: r}`` for r times the total capacity, rounded up. Required.
        cost: c, of one play. By default 0.
        sigma: σ, the noise's standard deviation, or a list with one for each arm. Required,
            except with ``bernoulli`` noise.
        reward: ``additive``, the default, or ``per-play``.
        noise: ``gaussian``, the default, ``uniform``, ``student-t`` with 3 degrees of freedom, or
            ``bernoulli``, which needs ``per-play`` rewards and utilities from 0 to 1.
        assumed_sigma: the σ that policies are told. By default the largest ``sigma``, or ½ with
            ``bernoulli`` noise.
        seed: draws one instance, which all of the scenario's seeds then play.
        changes: a list of changes to the arms.
        demand: ``{every: ROUNDS, plays: [...]}``, the plays that each round allows.
    """

    arms: Annotated[int | None, _whole(1, limits.ARMS)] = None
    capacity: Annotated[Any, PlainValidator(lambda value: _draw("capacity", value))] = None
    utility: Annotated[Any, PlainValidator(lambda value: _draw("utility", value))] = None
    curves: Annotated[Any, PlainValidator(_curves)] = None
    plays: Annotated[int | float, PlainValidator(_plays)]
    cost: Numbers = 0.0
    sigma: Numbers = None
    reward: Annotated[str, PlainValidator(_word)] = "additive"
    noise: Annotated[str, PlainValidator(_word)] = "gaussian"
    assumed_sigma: Numbers = None
    seed: Annotated[int | None, _whole(0, limits.SEED)] = None
    changes: Annotated[Any, PlainValidator(_changes)] = None
    demand: Numbers = None

    def family(self, horizon: int) -> Family:
        """The family of instances that these keys describe, each of which is a valid one."""
        keys = dict(self)
        lists = {k: v.values for k, v in keys.items() if isinstance(v, Draw) and v.kind == "list"}
        lists |= {key: keys[key] for key in ("curves", "sigma") if isinstance(keys[key], Sized)}
        arms = keys.pop("arms") or max(map(len, lists.values()), default=0)
        for key in (key for key in lists if self.arms and len(lists[key]) != arms):
            raise FieldError(key, f"has {len(lists[key])} values, but arms gives {arms} arms")
        if not arms and not lists and None not in (self.capacity, self.utility):
            raise FieldError("arms", "is missing, and no list gives the number of arms")
        own = {key: keys.pop(key) for key in ("capacity", "utility", "plays", "seed", "changes")}
        for key in (key for key in ("capacity", "utility") if isinstance(own[key], int | float)):
            own[key] = Draw("list", (own[key],) * arms)
        own["changes"] = None
        if self.changes:
            schedule = schedule_of(self.changes, tuple(self.curves or ()) or arms, drawn=True)
            own["changes"] = replace(schedule, horizon=horizon)
            own["changes"].check(horizon)
        family = Family(arms=arms, shared=keys, **own)
        family.extreme(min), family.extreme(max)
        return family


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


class ScenarioKeys(_Keys):
    """The top level of a scenario.

    Attributes:
        name: its name in the store. By default that of the file.
        description: any text.
        horizon: T, the number of rounds. Required.
        seeds: a count (20, the default, means 0 to 19), a range (``1000..1199``), or a list.
        instance: a family of bandits.
        environment: a world of your own in its place, as a name or ``{name: ..., params: {...}}``.
        settings: a list of mappings with values that go together. Each is one setting.
        sweep: keys, each with a list of values. Each combination is one setting.
        policies: one policy or a list.
        metrics: more to measure, as one metric or a list.
        objective: the column that ranks it, or ``{name: COLUMN, better: higher}``. By default
            ``regret``, or without a known optimum ``value``.
        print: names for print, by swept key, parameter, column or ``round``.
        originals: in a stored scenario, the files to use where the copies of plugins are missing.
    """

    # The horizon and the world are checked at each point of the sweep.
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
    objective: Annotated[tuple[str, str], PlainValidator(_objective)] = ("", "")
    print: Annotated[dict[str, str], PlainValidator(_names)] = {}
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
    """An item of ``metrics``. If you need only its name, write that alone.

    Attributes:
        name, label, params, sweep: as for a policy.
        better: ``lower``, the default, or ``higher``.
    """

    better: Annotated[str, PlainValidator(_better)] = "lower"


class PolicyKeys(_LabelledKeys):
    """An item of ``policies``. If you need only its name, write that alone.

    Attributes:
        name: an installed policy, ``FILE.py``, ``FILE.py:Class`` or ``module:Class``. A path is
            relative to the scenario.
        label: its name on the leaderboard. By default its name and its parameters.
        params: the constructor's parameters.
        sweep: parameters, each with a list of values. Each combination is a row of its own.
        resources: what each of its Ray tasks reserves, as ``{cpus: 2, gpus: 1, memory: 4GB}``.
        tune: the ranges that ``capbench tune`` searches.
        tuned: the record of a search. Remove it if you edit the winner's parameters.
        settings: the names of the settings that it plays. By default all.
        print: its name in figures and LaTeX, which may have mathematics between dollars.
        style: its ``color``, ``linestyle`` and ``marker`` in figures.
    """

    resources: ResourceKeys = ResourceKeys()
    tune: Annotated[dict[str, Draw] | None, PlainValidator(ranges_of)] = None
    settings: Sequence[Name] = ()
    tuned: Annotated[dict[Any, Any], PlainValidator(_mapping)] = {}
    print: Annotated[str | None, PlainValidator(_printed)] = None
    style: Annotated[dict[str, str], PlainValidator(_style)] = {}


class AblationKeys(PolicyKeys):
    """An item of ``policies`` that starts from another. It takes no ``tune`` or ``settings``.

    Attributes:
        from: the label of an item above it, whose parameters it has unless it gives its own.
        name: another class to give those parameters to.
    """

    name: Any = None
    base: Name = Field(alias="from")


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
        path = key_of(error.key)
        raise Fault((*key, *(path[1:] if path[:1] == key[-1:] else path)), error.cause) from None


def key_of(text: str) -> Key:
    """The key in a `FieldError`. Any other than these may be a user's own, with dots in it."""
    if text.startswith(("changes[", "demand.")):
        return tuple(int(p) if p.isdecimal() else p for p in re.findall(r"[^.[\]]+", text))
    return tuple(filter(None, text.split(".", 1) if text.startswith("curves.") else [text]))
