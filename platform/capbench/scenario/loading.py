"""A scenario, read and checked whole before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capbench.errors import InputError, argument
from capbench.model import limits
from capbench.parsing.reader import Document, dotted, read_file, read_text
from capbench.scenario import catalog
from capbench.scenario.contenders import Contender, field_of
from capbench.scenario.overrides import apply, overlap
from capbench.scenario.schema import Fault, ScenarioKeys, validated
from capbench.scenario.setting import Setting
from capbench.scenario.sweep import settings_of


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Settings × contenders × seeds.

    `reference` is how a command line names it, and `source` its bundled name or absolute path.
    """

    name: str
    reference: str
    source: str
    description: str
    settings: list[Setting]
    contenders: list[Contender]
    seeds: Sequence[int]
    overrides: dict[str, Any]
    only: bool
    base: dict[str, Any]  # `horizon` and `instance` as the file gives them

    @property
    def trials(self) -> int:
        return len(self.settings) * len({c.version for c in self.contenders}) * len(self.seeds)


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What the flags of a run change in each of its scenarios."""

    policies: Sequence[Any] = ()
    only: bool = False
    seeds: Sequence[int] | None = None
    overrides: Mapping[str, Any] | None = None


def load_all(given: Sequence[str | Path], changes: Changes) -> list[Scenario]:
    """The scenarios of files, folders and bundled names."""
    if changes.only and not changes.policies:
        raise InputError(
            f"{argument('--only')} needs at least one policy from {argument('--policy')}"
        )
    files = {path.resolve(): path for name in given for path in catalog.find_files(name)}
    scenarios: dict[str, Scenario] = {}
    for path in files.values():
        scenario = load_file(path, changes)
        if other := scenarios.get(scenario.name):
            raise InputError(
                f"{other.reference} and {scenario.reference} are both named {scenario.name!r}. "
                "Give one another `name`"
            )
        scenarios[scenario.name] = scenario
    if sum(scenario.trials for scenario in scenarios.values()) > limits.TRIALS:
        raise InputError(f"these scenarios make more than {limits.TRIALS:,} trials, the limit")
    return list(scenarios.values())


def load_file(path: Path, changes: Changes) -> Scenario:
    """The scenario in a file."""
    bundled = catalog.bundled_name(path)
    scenario = _load(read_file(path), bundled or path.stem, path.parent, changes)
    return replace(scenario, reference=bundled, source=bundled) if bundled else scenario


def load_text(text: str, source: str, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario in a text, as if it stood in the file `source`."""
    path = Path(source)
    return _load(read_text(text, source), path.stem, path.parent, Changes(overrides=overrides))


def name_of(path: Path) -> str:
    """The name of the scenario in a file, without loading its policies."""
    data = read_file(path).data
    given = data.get("name") if isinstance(data, dict) else None
    try:
        name = validated(ScenarioKeys, {"name": given or catalog.bundled_name(path) or path.stem})
    except Fault as fault:
        raise InputError(f"{path}: name: {fault.cause}") from None
    return str(name.name)


def _load(document: Document, name: str, folder: Path, changes: Changes) -> Scenario:
    overrides = dict(changes.overrides or {})
    if document.data is None:
        raise document.error((), "is empty. A scenario needs horizon, instance and policies")
    data = document.data
    if isinstance(data, dict):
        data = {**data, "name": data.get("name") or name}
        for key, value in overrides.items():
            if key.startswith("sweep.") or key in ("name", "description", "seeds"):
                apply(data, key, value)
    try:
        keys = validated(ScenarioKeys, data)
        scenario = Scenario(
            name=keys.name or name,
            reference=document.source,
            source=str(Path(document.source).resolve()),
            description=keys.description,
            settings=settings_of(data, keys.sweep, overrides),
            contenders=field_of(keys.policies, changes.policies, changes.only, folder),
            seeds=keys.seeds if changes.seeds is None else changes.seeds,
            overrides=overrides,
            only=changes.only,
            base={key: data[key] for key in ("horizon", "instance") if key in data},
        )
        _check_size(scenario)
    except Fault as fault:
        at = dotted(fault.key)
        if at.startswith("--policy"):
            below = at.removeprefix("--policy").replace(".params.", " ")
            raise InputError(f"{argument('--policy')}{below}: {fault.cause}") from None
        plain_key = ".".join(part for part in fault.key if isinstance(part, str))
        for key in overrides:
            if plain_key.startswith(key) if key.startswith("sweep.") else overlap(key, plain_key):
                raise InputError(f"{argument('--set')} {key}: {fault.cause}") from None
        raise document.error(fault.key, fault.cause) from None
    return scenario


def _check_size(scenario: Scenario) -> None:
    entries = len(scenario.settings) * len(scenario.contenders)
    if entries > limits.ENTRIES:
        raise Fault(("policies",), f"makes {entries:,} entries; the limit is {limits.ENTRIES:,}")
    if scenario.trials > limits.TRIALS:
        raise Fault(("seeds",), f"makes {scenario.trials:,} trials; the limit is {limits.TRIALS:,}")
