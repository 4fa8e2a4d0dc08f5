"""A request as it is stored: who asked for which settings, policies and seeds.

A field that is added after a release needs a default, or that release's requests would not open.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from capbench_tracking.errors import StoreError
from capbench_tracking.quantity import Quantity
from capbench_tracking.ranking import Declarations

# The format of requests, parts and tags. A reader must open every format up to its own.
FORMAT = 2

DETAILED_SEEDS = 1_000  # a request's first seeds keep their rounds and arms

Seeds = NDArray[np.int64]


def check_format(found: object, what: str) -> None:
    """Refuse what a later capbench wrote."""
    if int(str(found)) > FORMAT:
        raise StoreError(
            f"{what} is in format {found}, and this capbench reads up to format {FORMAT}. "
            "Upgrade capbench to open it"
        )


def spans_of(seeds: Sequence[int] | Seeds) -> list[list[int]]:
    """Rising seeds as inclusive ranges."""
    array = np.asarray(seeds, np.int64)
    breaks = np.flatnonzero(np.diff(array) != 1)
    return np.column_stack([array[np.r_[0, breaks + 1]], array[np.r_[breaks, -1]]]).tolist()  # type: ignore[no-any-return]


def spelled_seeds(seeds: Sequence[int] | Seeds) -> str:
    """Rising seeds as `--seeds` takes them."""
    spans = spans_of(seeds)
    return ",".join(str(a) if a == b and len(spans) > 1 else f"{a}..{b}" for a, b in spans)


@dataclass(frozen=True, kw_only=True)
class Bound:
    """A theorem's value on a setting. `measure` is the column that it speaks of."""

    key: str
    label: str
    measure: str
    value: float


@dataclass(frozen=True, kw_only=True)
class SettingRecord:
    """`swept` has a number or a text for each swept key; `instance` is as in a scenario.

    With an `environment`, which has a name, parameters and a version, `instance` is empty.
    """

    id: str
    name: str
    horizon: int
    swept: dict[str, Any]
    instance: dict[str, Any]
    bounds: list[Bound]
    environment: dict[str, Any] = field(default_factory=dict)
    quantities: dict[str, Quantity] = field(default_factory=dict)  # its environment's

    @property
    def environment_version(self) -> str:
        """The version of its environment. It is empty for an instance."""
        return str(self.environment.get("version", ""))

    @property
    def values(self) -> dict[str, Any]:
        """All that defines it but the horizon, by the keys of a sweep."""
        world = {f"instance.{key}": value for key, value in self.instance.items()}
        if self.environment:
            world = {"environment": self.environment["name"]}
            world |= {f"environment.{k}": v for k, v in self.environment["params"].items()}
        return world


@dataclass(frozen=True, kw_only=True)
class PolicyRecord:
    """A version of a policy under a label. `name` says where its code came from."""

    label: str
    version: str
    name: str
    summary: str
    params: dict[str, Any]
    origin: str = ""  # the same for all versions of one policy, from whatever folder it was named
    source: str = ""  # the hash of its source
    # The hash of each file that its parameters name, by its path.
    files: dict[str, str] = field(default_factory=dict)
    converts: bool = False  # whether a parameter is an array, an enum or a path
    flag: str = ""  # what `--policy` takes to run it under this label
    # As a scenario among the files of its entry would list it.
    item: dict[str, Any] = field(default_factory=dict)
    settings: list[str] = field(default_factory=list)  # the ids of those it plays; empty for all

    @property
    def tuned_values(self) -> dict[str, Any]:
        """If it was tuned, the parameters that were searched or given, with their values."""
        if not (tuned := self.item.get("tuned")):
            return {}
        names = {name.partition(".")[0] for name in tuned.get("over", ())}
        names |= self.item.get("params", {}).keys()
        return {name: value for name, value in self.params.items() if name in names}

    def is_one_policy_with(self, other: "PolicyRecord") -> bool:
        return (
            self.origin == other.origin if self.origin and other.origin else self.name == other.name
        )

    def has_code_of(self, other: "PolicyRecord") -> bool:
        """Whether both ran the same source and files, as far as their records tell."""
        if not other.source:
            return True
        if not self.source and other.converts:
            return False  # the first release handed it lists and text in their place
        if not self.source:  # the first release kept only this hash of source and parameters
            identity = json.dumps([other.source, self.params], sort_keys=True)
            return hashlib.sha256(identity.encode()).hexdigest()[:16] == self.version
        same_files = all(other.files.get(path, own) == own for path, own in self.files.items())
        return self.source == other.source and same_files


@dataclass(frozen=True, kw_only=True)
class MetricRecord:
    """A version of a metric under a label. `better` is ``lower``, ``higher`` or empty."""

    label: str
    version: str
    better: str
    summary: str

    @property
    def column(self) -> str:
        return f"metrics.{self.label}"


_adapter: Callable[[Any], Any] = cache(TypeAdapter)


@dataclass(frozen=True)
class _Stored:
    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Keys that a later release adds are passed over, and those it lacks get their defaults."""
        data = json.loads(text)
        check_format(data["format"], "a stored request")
        return _adapter(cls).validate_python(data)  # type: ignore[no-any-return]


@dataclass(frozen=True, kw_only=True)
class Request(_Stored):
    """One run of one scenario."""

    scenario: str
    description: str
    owner: str
    spans: list[list[int]]
    settings: list[SettingRecord]
    policies: list[PolicyRecord]
    provenance: dict[str, str]
    metrics: list[MetricRecord] = field(default_factory=list)
    # The hash of each file that its environments and metrics name, by its path.
    files: dict[str, str] = field(default_factory=dict)
    # The version of each that its plugins import.
    libraries: dict[str, str] = field(default_factory=dict)
    # Format 1 kept no inputs, and has these two in their place. The versions of the policies that
    # this request saw give other results than before:
    changed: list[str] = field(default_factory=list)
    # And by setting id, what a user's environment and metrics made of a fixed policy:
    probes: dict[str, dict[str, float | str | None]] = field(default_factory=dict)
    objective: str = ""  # the column that ranks it; by default regret, or without that value
    better: str = ""  # which way, where the scenario says
    printed: dict[str, str] = field(default_factory=dict)  # names for print, by key or column

    @property
    def swept_keys(self) -> list[str]:
        """The keys that take more than one value."""
        swept = [setting.swept for setting in self.settings]
        keys = dict.fromkeys(key for values in swept for key in values)
        return [key for key in keys if len({each[key] for each in swept if key in each}) > 1]

    def policies_on(self, setting_id: str) -> list[PolicyRecord]:
        return [each for each in self.policies if setting_id in (each.settings or [setting_id])]

    def declarations(self, setting: SettingRecord) -> Declarations:
        """Return all that it says about the measures of one of its settings."""
        declarations = Declarations(
            quantities=setting.quantities,
            metrics={metric.label: metric.better for metric in self.metrics},
            objective=self.objective,
            better=self.better,
        )
        if self.objective and declarations.measure(self.objective).better is None:
            # Only ff08345 stored an objective without a direction, and by that it meant `lower`.
            return replace(declarations, better="lower")
        return declarations

    @cached_property
    def versions(self) -> set[tuple[str, str]]:
        """The label and the version of each policy."""
        return {(policy.label, policy.version) for policy in self.policies}

    @property
    def plugin_versions(self) -> set[str]:
        """The versions of its policies, environments and metrics."""
        versions = {policy.version for policy in self.policies}
        versions.update(setting.environment_version for setting in self.settings)
        versions.update(metric.version for metric in self.metrics)
        return versions - {""}

    @property
    def seeds(self) -> Seeds:
        return np.concatenate([a + np.arange(b - a + 1, dtype=np.int64) for a, b in self.spans])


@dataclass(frozen=True, kw_only=True)
class Forgetting(_Stored):
    """Rows that an owner took off their boards, by owner (empty for any) and label.

    It hides only what was requested before it.
    """

    owner: str
    rows: list[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class Candidate(_Stored):
    """One set of parameters on the tuning seeds."""

    version: str
    params: dict[str, Any]  # those that were searched; empty for the defaults
    # The mean of `metric` on each setting; None where it was skipped.
    regrets: list[float | None] = field(default_factory=list)
    metric: str = "regret"
    wrong_capacities: float | None = None
    slowest: float = 0.0  # the seconds of its longest trial
    error: str = ""  # why it lost without a score
    # The inputs of each user's plugin that its trials were played with, by the plugin's version.
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
