"""The keys of a scenario. Their docstrings are the reference in the manual."""

import re
from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from capbench.common import limits
from capbench.errors import FieldError, nearest
from capbench.parsing.notation import parse_seeds
from capbench.parsing.reader import Key
from capbench.scenario import values
from capbench.scenario.setting import Family
from capbench.worlds.changes import schedule_of
from capbench.worlds.draws import Draw


class Fault(Exception):
    """What is wrong at a key."""

    def __init__(self, key: Key, cause: str) -> None:
        self.key = key
        self.cause = cause


Amount = Annotated[float, PlainValidator(values.read_amount)]
Numbers = Annotated[Any, PlainValidator(values.read_numbers)]
Name = Annotated[str, PlainValidator(values.read_name)]
Sweep = Annotated[dict[Any, list[Any]], PlainValidator(values.read_sweep)]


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

    arms: Annotated[int | None, values.whole_number(1, limits.ARMS)] = None
    capacity: Annotated[Any, PlainValidator(values.read_capacity)] = None
    utility: Annotated[Any, PlainValidator(values.read_utility)] = None
    curves: Annotated[Any, PlainValidator(values.read_curves)] = None
    plays: Annotated[int | float, PlainValidator(values.read_plays)]
    cost: Numbers = 0.0
    sigma: Numbers = None
    reward: Annotated[str, PlainValidator(values.read_word)] = "additive"
    noise: Annotated[str, PlainValidator(values.read_word)] = "gaussian"
    assumed_sigma: Numbers = None
    seed: Annotated[int | None, values.whole_number(0, limits.SEED)] = None
    changes: Annotated[Any, PlainValidator(values.read_changes)] = None
    demand: Numbers = None

    def family(self, horizon: int) -> Family:
        """The family of instances that these keys describe, each of which is a valid one."""
        arms = self._arms()

        def by_arm(given: Any) -> Any:
            return Draw("list", (given,) * arms) if isinstance(given, int | float) else given

        changes = None
        if self.changes:
            schedule = schedule_of(self.changes, tuple(self.curves or ()) or arms, drawn=True)
            changes = replace(schedule, horizon=horizon)
            changes.check(horizon)
        drawn = ("arms", "capacity", "utility", "plays", "seed", "changes")
        family = Family(
            arms=arms,
            capacity=by_arm(self.capacity),
            utility=by_arm(self.utility),
            plays=self.plays,
            seed=self.seed,
            changes=changes,
            shared={key: value for key, value in self if key not in drawn},
        )
        for end in (min, max):
            family.extreme(end)  # which raises if that instance is not valid
        return family

    def _arms(self) -> int:
        """As given, or else the length of the longest list."""
        lengths = {}
        for key, value in self:
            if isinstance(value, Draw) and value.kind == "list":
                lengths[key] = len(value.values)
            elif key in ("curves", "sigma") and isinstance(value, Sized):
                lengths[key] = len(value)
        if self.arms is None:
            if not lengths and None not in (self.capacity, self.utility):
                raise FieldError("arms", "is missing, and no list gives the number of arms")
            return max(lengths.values(), default=0)
        for key, length in lengths.items():
            if length != self.arms:
                raise FieldError(key, f"has {length} values, but arms gives {self.arms} arms")
        return self.arms


class SettingKeys(_Keys):
    horizon: Annotated[int, values.whole_number(1, limits.HORIZON)]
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
    description: Annotated[str, PlainValidator(values.read_text)] = ""
    horizon: Any = None
    seeds: Annotated[Sequence[int], PlainValidator(parse_seeds)] = range(20)
    instance: Any = None
    environment: Any = None
    settings: Annotated[Sequence[dict[Any, Any]], PlainValidator(values.read_settings)] = ()
    sweep: Sweep = {}
    policies: Any = None
    metrics: Any = None
    objective: Annotated[tuple[str, str], PlainValidator(values.read_objective)] = ("", "")
    print: Annotated[dict[str, str], PlainValidator(values.read_names)] = {}
    originals: dict[str, str] = {}


class ResourceKeys(_Keys):
    cpus: Annotated[int, values.whole_number(1, 10_000)] = 1
    gpus: Amount = 0.0
    memory: Annotated[int, PlainValidator(values.read_memory)] = 0

    @model_validator(mode="after")
    def _whole_gpus(self) -> Self:
        if self.gpus > 1 and self.gpus % 1:
            raise FieldError("gpus", "must be a share of one GPU, or a whole number")
        return self


class PluginKeys(_Keys):
    name: Any
    params: Annotated[dict[Any, Any], PlainValidator(values.read_mapping)] = {}


class _LabelledKeys(PluginKeys):
    label: Name | None = None
    sweep: Sweep = {}


class MetricKeys(_LabelledKeys):
    """An item of ``metrics``. If you need only its name, write that alone.

    Attributes:
        name, label, params, sweep: as for a policy.
        better: ``lower`` or ``higher``, which ranking by it needs. By default the function's
            attribute ``better``.
    """

    better: Annotated[str, PlainValidator(values.read_better)] = ""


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
    tune: Annotated[dict[str, Draw] | None, PlainValidator(values.read_ranges)] = None
    settings: Sequence[Name] = ()
    tuned: Annotated[dict[Any, Any], PlainValidator(values.read_mapping)] = {}
    print: Annotated[str | None, PlainValidator(values.read_printed)] = None
    style: Annotated[dict[str, str], PlainValidator(values.read_style)] = {}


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
