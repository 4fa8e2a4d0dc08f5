"""The text of a scenario for fitted arms, with a comment on where each value comes from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from capbench import InputError, Instance, toolkit
from capbench_serving.loadtest.fitting import Arm, Noise, reward_at, rounded
from capbench_serving.loadtest.split import Split, best_split
from capbench_serving.tables.text import printable

_MEASURED = ("instance.arms", "instance.capacity", "instance.utility", "instance.curves")
_IDEALISED = (
    "--model capacity idealises the arms: real curves bend and fall, so policies may rank "
    "differently on your servers. The default, --model curves, replays the measurements"
)


@dataclass(frozen=True)
class Draft:
    """A scenario that loads. `values` has a line for each value that the table's curves lack."""

    text: str
    values: list[str]
    splits: list[Split]
    warnings: list[str]


def draft_scenario(
    arms: Sequence[Arm],
    noise: Noise,
    *,
    model: str,
    overrides: Mapping[str, Any],
    heading: Sequence[str],
    output: Path,
) -> Draft:
    """Write and check a scenario. `heading` is its first comment."""
    _check_overrides(overrides)
    capacities, utilities = [*map(_usable, arms)], [rounded(a.utility, 12) for a in arms]
    total = sum(max(m, min(arm.curve)) for arm, m in zip(arms, capacities, strict=True) if m)
    # A ratio is to the capacities that the scenario's own curves give, cliffs and all.
    is_plain = total == sum(capacities) and all(arm.earned is arm.curve for arm in arms)
    default = {"ratio": 1.1} if is_plain else -(-11 * total // 10)
    curves = model == "curves"
    given = (
        {"curves": {arm.name: arm.earned for arm in arms}}
        if curves
        else {"capacity": capacities, "utility": utilities}
    )
    data: dict[str, Any] = {
        "description": f"A load test, {'as measured' if curves else 'idealised'}.",
        "horizon": 2000,
        "seeds": 20,
        "instance": {**given, "plays": default, "cost": 0, "sigma": noise.sigma},
    }
    origins = {
        "horizon": "assumed: the number of rounds, each as long as one measurement",
        "seeds": "assumed: the number of trials of each policy",
        "instance.plays": f"assumed: the users to spread, a tenth more than the {total:,} that "
        "the arms seem to take",
        "instance.cost": "assumed: a play costs nothing",
        "instance.sigma": noise.origin,
    }
    warnings = [] if curves else [_IDEALISED]
    heading = [*heading, *warnings]

    # Loaded with the overrides apart, so that a message about one of them names its flag.
    trial = _text({**data, "policies": ["uniform"]}, {}, arms, [])
    instances = loaded(trial, output, overrides)
    for key, value in overrides.items():
        toolkit.apply_override(data, key, value)
        swept = key.startswith("sweep.")
        short = ".".join(key.removeprefix("sweep.").split(".")[:2])
        origins[short] = "replaced by the sweep" if swept else "given with --set"

    splits = [best_split(arms, *terms) for terms in {(i.plays, i.cost): 0 for i in instances}]
    plays = max(split.users for split in splits)
    if plays < sum(capacities):
        fitted = Instance(
            capacity=[max(capacity, 1) for capacity in capacities],
            utility=[u if m else 0 for u, m in zip(utilities, capacities, strict=True)],
            plays=plays,
            sigma=0,
        )
        warnings.append(
            f"{plays:,} plays do not cover the fitted capacities ({sum(capacities):,}): "
            "fixed-at-fit fills the arms by falling utility, and pc-capul will be skipped"
        )
        capacities = fitted.best_action.tolist()
    data["policies"] = [
        "curve-ts",
        "adaptive-curve-ts",
        "cap-ts",
        "pc-capul",
        "uniform",
        {"name": "fixed", "label": "fixed-at-fit", "params": {"allocation": capacities}},
    ]
    for split in splits:
        label = "best-split"
        if len(splits) > 1:
            label += f" of {split.users}, cost {split.cost:g}"
        data["policies"].append(
            {"name": "fixed", "label": label, "params": {"allocation": split.best}}
        )
    text = _text(data, origins, arms, heading)
    if len(text.encode()) > toolkit.MOST_SCENARIO_BYTES:
        raise InputError(
            f"the scenario would pass {toolkit.MOST_SCENARIO_BYTES:,} bytes, the limit. "
            "Take fewer rows with --where"
        )
    loaded(text, output, {})
    flat = {**data, **{f"instance.{key}": value for key, value in data["instance"].items()}}
    values = [
        f"{key.removeprefix('instance.')}: {flow(flat[key])} ({origin})"
        for key, origin in origins.items()
        if key in flat
    ]
    return Draft(text, values, splits, warnings)


def _usable(arm: Arm) -> int:
    """The fitted capacity, or the most plays below it that meet the target."""
    if arm.earned is arm.curve or reward_at(arm.earned, arm.capacity) > 0:
        return arm.capacity
    return max((n for n, mean in arm.earned.items() if mean > 0 and n < arm.capacity), default=0)


def loaded(text: str, output: Path, overrides: Mapping[str, Any]) -> list[Instance]:
    try:
        return toolkit.check_scenario(text, output, overrides)
    except InputError as error:  # its line is in a file that the user will never see
        place = rf"^{re.escape(str(output))}:\d+: "
        raise InputError(re.sub(place, "the scenario would not load: ", str(error))) from None


def overlap(key: str, other: str) -> bool:
    return key.split(".")[:2] == other.split(".")[:2]


def _check_overrides(overrides: Mapping[str, Any]) -> None:
    for key in overrides:
        if any(overlap(key.removeprefix("sweep."), measured) for measured in _MEASURED):
            raise InputError(f"--set {key}: the arms come from the load test")
        for other in overrides:
            if other != key and overlap(key, other.removeprefix("sweep.")):
                raise InputError(f"--set {key} and --set {other} set the same value")


class _Dumper(yaml.SafeDumper):
    """Quotes all but plain words, so that no reader of YAML takes a name for anything else."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if re.fullmatch("[a-z][a-z._-]*", text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def flow(value: Any) -> str:
    """`value` as YAML on one line."""
    text = yaml.dump(
        [value],
        Dumper=_Dumper,
        default_flow_style=True,
        allow_unicode=True,
        sort_keys=False,
        width=2**30,
    )
    return text.strip()[1:-1]


def _text(
    data: Mapping[str, Any], origins: Mapping[str, str], arms: Sequence[Arm], heading: Sequence[str]
) -> str:
    def line(indent: str, key: str, value: Any, full: str) -> str:
        comment = f"  # {origins[full]}" if full in origins else ""
        return f"{indent}{flow(key)}: {flow(value)}{comment}"

    lines = [f"# {printable(text)}" for text in heading]
    for key in ("name", "description", "horizon", "seeds"):
        if key in data:
            lines.append(line("", key, data[key], key))
    lines.append("instance:")
    instance = dict(data["instance"])
    if curves := instance.pop("curves", None):
        lines.append("  # Plays: mean reward. Assumed: linear in between, flat after the last.")
        lines.append("  curves:")
        for arm in arms:
            lines += [f"    # {_fit(arm)}", line("    ", arm.name, curves[arm.name], "")]
    else:
        lines += [f"  # arm {k}, {printable(a.name)}: {_fit(a)}" for k, a in enumerate(arms)]
    if "noise" not in instance:
        lines.append("  # Assumed: Gaussian noise, with one sigma for all arms and loads.")
    lines += [line("  ", key, value, f"instance.{key}") for key, value in instance.items()]
    if "sweep" in data:
        lines += ["sweep:", *(line("  ", key, value, "") for key, value in data["sweep"].items())]
    lines.append("# uniform splits evenly, and fixed-at-fit gives each arm its fitted capacity.")
    lines.append("# best-split is told the curves, so no learner can beat it while they hold.")
    lines += ["policies:", *(f"  - {flow(policy)}" for policy in data["policies"])]
    return "\n".join(lines) + "\n"


def _fit(arm: Arm) -> str:
    goodness = "" if arm.r_squared is None else f", R² {arm.r_squared:.3f}"
    return f"fitted capacity {arm.capacity}, utility {arm.utility:.4g}{goodness}"
