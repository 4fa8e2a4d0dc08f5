"""The options of a search, checked before anything starts, and the scenario that it ends in."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.common.values import whole
from capbench.errors import FieldError, InputError, argument
from capbench.parsing.notation import parse_seeds
from capbench.plugins.configured import variants
from capbench.plugins.plugin import Plugin
from capbench.scenario.checks import check_column
from capbench.scenario.policies import PolicyEntry, ablated
from capbench.scenario.ranges import usual_ranges
from capbench.scenario.scenario import Scenario
from capbench.scenario.setting import Setting
from capbench.scenario.writing import scenario_text
from capbench.worlds.draws import Draw
from capbench_tracking.records import spelled_seeds

BUDGET, SEEDS = 40, 20
_FIRST_SEED = 10**9  # far from any that a scenario would count up to
_HEADING = "# Written by `capbench tune`, which may write it again.\n"

Winners = Mapping[str, Mapping[str, Any]]
"""By search, the winner's `params`, `mean`, `score` and `wrong_capacities`.

`defaults` has the same figures for the defaults, and `metric` says what the mean is of. `settings`,
`tried` and `lost` are counts. The mean and the score are None if no candidate could play.
"""


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """`ranges` are by label. `output` is the file as it was typed, and `source` its full path."""

    budget: int
    seeds: Sequence[int]
    ranges: dict[str, dict[str, Draw]]
    output: str
    source: str
    metric: str  # empty for the scenario's objective
    per_setting: bool

    def groups(self, scenario: Scenario, policy: PolicyEntry) -> dict[str, list[Setting]]:
        """The settings of each of a policy's searches, by the search's name."""
        own = [s for s in scenario.settings if policy.plays(s.name)]
        if not (self.per_setting or policy.settings):
            return {policy.label: own}
        groups = [[setting] for setting in own] if self.per_setting else [own]
        return {f"{policy.label} on {'; '.join(s.name for s in each)}": each for each in groups}

    def written(self, label: str) -> dict[str, Any]:
        """A policy's `tuned`."""
        over = {name: draw.written() for name, draw in self.ranges[label].items()}
        found = {"over": over, "budget": self.budget, "seeds": spelled_seeds(self.seeds)}
        return found | ({"metric": self.metric} if self.metric else {})


def _seeds(given: Any, scenario: Scenario) -> Sequence[int]:
    flag = argument("--tuning-seeds")
    try:
        seeds = parse_seeds(given)
    except FieldError as error:
        raise InputError(f"{flag}: {error.cause}") from None
    if isinstance(given, int) or (
        isinstance(given, str) and not {",", "["} & set(given) and ".." not in given
    ):
        seeds = range(_FIRST_SEED, _FIRST_SEED + len(seeds))
    if len(shared := np.intersect1d(seeds, scenario.seeds)):
        raise InputError(
            f"{flag} overlap the scenario's own, in {spelled_seeds(shared)[:80]}. A policy that "
            "is tuned on the seeds that rank it looks better than it is"
        )
    return seeds


def _check_output(output: Path, scenario: Scenario) -> None:
    flag = argument("--output")
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        raise InputError(f"{flag} must name a file in a folder that you can write to, not {output}")
    if output.exists() and not output.read_bytes().startswith(_HEADING.encode()):
        raise InputError(f"{output} exists, and was not written by tune. Name another file")
    if str(output.resolve()) == scenario.source:
        raise InputError(f"{flag} names the scenario itself. Name another file")
    for plugin in scenario.with_inner:
        if not plugin.code.reference:
            raise InputError(
                f"{plugin.code.name} has no file for a scenario to name. Leave {flag} out"
            )


def search_options_of(
    scenarios: Sequence[Scenario],
    budget: int,
    seeds: Any,
    output: Path | None,
    metric: str | None,
    per_setting: bool,
) -> SearchOptions:
    scenario, *others = scenarios
    if others:
        raise InputError(f"tune one scenario at a time, not {len(scenarios)}")
    ranges = {
        each.label: found
        for each in scenario.policies
        if (found := usual_ranges(each.plugin) if each.ranges is None else each.ranges)
    }
    if not ranges:
        raise InputError(
            "no policy has ranges to search. Give one some, as in "
            "{name: mine.py, tune: {window: {integers: [5, 200]}}}"
        )
    if output is not None:
        _check_output(output, scenario)
    if metric:
        check_column(scenario, metric)
    by_label = {policy.label: policy for policy in scenario.policies}.values()
    after = [_tuned_label(c) if c.label in ranges else c.label for c in by_label]
    for label, count in Counter(after).items():
        if count > 1:
            raise InputError(f"two policies would be labelled {label!r}. Give one another label")
    options = SearchOptions(
        budget=whole(argument("--budget"), budget, 1, limits.ENTRIES),
        seeds=_seeds(seeds, scenario),
        ranges=ranges,
        output=str(output or ""),
        source=str(output.resolve()) if output else "",
        metric=metric or "",
        per_setting=per_setting and len(scenario.settings) > 1,
    )
    if trials_of(options, scenario) > limits.TRIALS:
        raise InputError(f"this search makes more than {limits.TRIALS:,} trials, the limit")
    return options


def _tuned_label(policy: PolicyEntry) -> str:
    return f"{policy.label.removesuffix(' (tuned)')[:190]} (tuned)"


def trials_of(options: SearchOptions, scenario: Scenario) -> int:
    """The most trials that the search can take."""
    return len(options.ranges) * options.budget * len(options.seeds) * len(scenario.settings)


def with_winners(scenario: Scenario, options: SearchOptions, winners: Winners) -> Scenario:
    """As the file that `write` gives would load."""

    def tuned(policy: PolicyEntry) -> Iterator[PolicyEntry]:
        listed = replace(policy, listed=bool(options.output), labelled=True, ranges=None)
        groups = options.groups(scenario, policy)
        if all(winners.get(name, {}).get("mean") is None for name in groups):
            yield listed
            return
        for name, settings in groups.items():
            (plugin,) = variants(policy.plugin, [winners[name]["params"]])
            names = [] if name == policy.label else [setting.name for setting in settings]
            label, how = _tuned_label(policy), options.written(policy.label)
            yield replace(listed, label=label, plugin=plugin, tuned=how, settings=names)

    after: dict[str, list[PolicyEntry]] = {}  # by the label that each had before
    for policy in scenario.policies:
        if policy.ablation and policy.ablation.base in after:
            own = replace(policy, listed=bool(options.output))
            after[policy.label] = [ablated(own, base) for base in after[policy.ablation.base]]
        else:
            after.setdefault(policy.label, []).extend(tuned(policy))
    policies = [policy for own in after.values() for policy in own]
    where = {"reference": options.output, "source": options.source}
    return replace(scenario, policies=policies, only=False, overrides={}, **where)  # type: ignore[arg-type]


def write(scenario: Scenario, output: Path) -> None:
    """Write a scenario with winners. It names files by their way from its own folder."""

    def way_to(path: str | Path) -> str:
        return os.path.relpath(path, output.resolve().parent)

    def name(plugin: Plugin) -> str:
        reference = plugin.code.reference
        return way_to(reference) if ".py:" in reference else reference

    text = scenario_text(scenario, spelled_seeds(scenario.seeds), name, way_to)
    output.write_text(_HEADING + text, "utf-8")
