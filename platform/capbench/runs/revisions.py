"""Giving a user's plugin a new version when its results have changed and its source has not.

The new version is the source's, hashed with a random mark. From there on it is like an edit: the
old trials stay under the old version, and come back if the plugin gives their results again.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from capbench.execution.backend import Backend
from capbench.execution.recipe import Recipe
from capbench.parsing.notation import counted
from capbench.plugins.configured import Plugin
from capbench.plugins.versions.code import revised
from capbench.runs.checks import (
    ROUNDS,
    TRIAL,
    Check,
    cut_at,
    readings_of,
    shortened,
    verify,
)
from capbench.runs.past import Marks, Past, metric_versions, renamed
from capbench.runs.plan import Plan
from capbench.runs.progress import Reporter
from capbench.runs.targets import Target, targets_of
from capbench.scenario.setting import Setting
from capbench_tracking.records import Readings, differences


def _is_theirs(plugin: Plugin | None) -> bool:
    return plugin is not None and plugin.needs_checks


def _has_their_world(setting: Setting) -> bool:
    return any(map(_is_theirs, setting.plugins))


def needs_checks(plan: Plan, *, is_new: bool) -> bool:
    """Whether anything is played before the trials. A new store needs only the probes."""
    first = len(plan.scenario.policies) if is_new else 0
    return any(map(_is_theirs, plan.scenario.plugins[first:]))


class Revision:
    """Chooses the revision of each user's plugin in one plan."""

    def __init__(self, plan: Plan, past: Past) -> None:
        self._plan, self._past, scenario = plan, past, plan.scenario
        self._metrics = {m.plugin.version: m for m in scenario.metrics if _is_theirs(m.plugin)}
        self._policies = {c.version: c for c in scenario.policies if _is_theirs(c.plugin)}
        self._worlds = {s.id: s for s in scenario.settings if _has_their_world(s)}
        identities = (*self._worlds, *self._policies, *self._metrics)
        self._marks = {identity: past.marks(identity)[0] for identity in identities}
        self._changed: list[str] = []
        self._probes: dict[str, Check] = {}
        self._entries: list[Check] = []

    def checks(self) -> list[Check]:
        """A probe of each setting with a user's world or metric, and a trial of each entry."""
        metrics = [metric.plugin for metric in self._metrics.values()]
        for setting in self._plan.scenario.settings:
            if metrics or setting.id in self._worlds:
                recipe = Recipe(None, setting, metrics, 0)
                stored = self._past.probe(recipe, self._marks)
                recipe = replace(recipe, rounds=int(stored.get(ROUNDS) or 0))
                name = " or ".join(p.code.name for p in recipe.plugins if _is_theirs(p))
                self._probes[setting.id] = Check(name, recipe, 0, stored=stored)
        for target in targets_of(self._plan):
            recipe = replace(target.recipe, metrics=metrics)
            if any(map(_is_theirs, recipe.plugins)):
                self._entries += itertools.islice(self._checks_of(target, recipe), 1)
        return [*self._probes.values(), *self._entries]

    def _checks_of(self, target: Target, recipe: Recipe) -> Iterator[Check]:
        """One for each revision of the entry that has trials, the newest first."""
        setting, policy, past = target.setting.id, target.policy.version, self._past
        for pair in itertools.product(past.marks(setting), past.marks(policy)):
            marks = self._marks | dict(zip((setting, policy), pair, strict=True))
            if not (seeds := past.seeds(recipe, marks)):
                continue
            # A late seed, since state that carries over between trials spares the first. And one
            # that has its rounds, which only the first seeds keep.
            seed = max((s for s in seeds if s <= recipe.last_detailed), default=seeds[0])
            outcome = past.outcome(recipe, marks, seed)
            assert outcome is not None
            # Without a probe, as in a store of 13ca22b, only a whole trial can check a metric.
            probed = self._probes[setting].stored if outcome.metrics else {}
            if all(f"{version}/value" in probed for version in outcome.metrics or ()):
                recipe = shortened(recipe, outcome)[0]
            if any(map(_is_theirs, recipe.plugins)):
                check = Check(target.policy.label, recipe, seed, target.policy.resources)
                check.stored, check.other_seed = self._stored(check, self._marks), seeds[0]
                yield check

    def _stored(self, check: Check, marks: Marks) -> Readings:
        """What a check should give, if the plugins are at some revisions."""
        recipe = check.recipe
        if recipe.policy is None:
            stored = self._past.probe(recipe, marks)
            # A probe of another length, which another revision may have had, says nothing.
            rounds = {readings.get(ROUNDS) for readings in (stored, check.found)} - {None}
            return stored if len(rounds) < 2 else {}
        outcome = self._past.outcome(recipe, marks, check.seed)
        if outcome is not None and recipe.rounds is not None and outcome.details:
            outcome = cut_at(recipe, outcome, recipe.rounds)[1]
        return {} if outcome is None else readings_of(recipe, outcome)

    def _choose(
        self, identity: str, owner: str, checks: Sequence[Check], new: str
    ) -> tuple[str, bool] | None:
        """Take the first revision whose readings under `owner` agree with some checks.

        If the one in use does not, this gives the difference, and whether an earlier one agrees.
        """
        change = None
        for mark in self._past.marks(identity):
            marks, compared, contrasts = self._marks | {identity: mark}, False, list[str]()
            for check in checks:
                stored = self._stored(check, marks)
                own = {key: value for key, value in stored.items() if key.startswith(f"{owner}/")}
                compared |= not own.keys().isdisjoint(check.found)
                contrasts += (
                    check.contrast(key, stored, check.found)
                    for key in differences(own, check.found)
                )
            if compared and not contrasts:
                self._marks[identity] = mark
                return (change, True) if change else None
            if contrasts and mark == self._marks[identity]:
                change = contrasts[0]
        if change:
            self._marks[identity] = new
        return (change, False) if change else None

    def decide(self, new: str) -> Iterator[str]:
        """Choose by what the checks found, with `new` as a new mark. Says what has changed."""
        said = {}
        for identity, setting in self._worlds.items():
            probe = self._probes[identity]
            # If the probe agrees, a user's policy that differs is itself the cause.
            own = [
                check
                for check in self._entries
                if check.recipe.setting.id == identity
                and not (_is_theirs(check.recipe.policy) and ROUNDS in probe.stored)
            ]
            if found := self._choose(identity, TRIAL, [probe, *own], new):
                said[f"The environment {setting.plugins[0].code.name}"] = found
        for version, policy in self._policies.items():
            own = [
                c for c in self._entries if c.recipe.policy and c.recipe.policy.version == version
            ]
            if found := self._choose(version, TRIAL, own, new):
                said[policy.label] = found
                self._changed.append(revised(version, self._marks[version]))
        for version, metric in self._metrics.items():
            if found := self._choose(
                version, version, [*self._entries, *self._probes.values()], new
            ):
                said[f"The metric {metric.label}"] = found
        for name, (change, is_back) in said.items():
            then = "It gets a new version and is played again. The old trials stay in the store."
            if is_back:
                then = "That is what an earlier version gave, so its trials are used."
            yield (
                f"{name} has changed in {self._plan.scenario.name}, though its source has not: "
                f"{change}. {then}"
            )

    def plan(self) -> Plan:
        """The plan, with its plugins at the revisions that are chosen."""
        scenario, request, marks = self._plan.scenario, self._plan.request, self._marks

        def now(identity: str) -> str:
            return revised(identity, marks.get(identity, ""))

        def plugin(own: Plugin) -> Plugin:
            return replace(own, version=now(own.version))

        scenario = replace(
            scenario,
            settings=[replace(s, revision=marks.get(s.id, "")) for s in scenario.settings],
            policies=[replace(c, plugin=plugin(c.plugin)) for c in scenario.policies],
            metrics=[replace(m, plugin=plugin(m.plugin)) for m in scenario.metrics],
        )
        request = replace(
            request,
            settings=[replace(s, id=now(s.id)) for s in request.settings],
            policies=[replace(p, version=now(p.version)) for p in request.policies],
            metrics=[replace(m, version=now(m.version)) for m in request.metrics],
            revisions=marks,
            changed=self._changed,
            probes={
                now(setting): renamed(check.found, metric_versions(check.recipe, marks))
                for setting, check in self._probes.items()
                if ROUNDS in check.found
            },
        )
        return replace(self._plan, scenario=scenario, request=request)


def checked(revisions: Sequence[Revision], backend: Backend, reporter: Reporter) -> list[Plan]:
    """The plans, once their checks have been played."""
    checks, new = [check for each in revisions for check in each.checks()], os.urandom(8).hex()
    if stored := sum(check.recipe.policy is not None for check in checks):
        entries = counted(stored, "stored entry", "stored entries")
        reporter.say(f"Checking {entries} on {backend.description}.")
    reporter.begin("checks", len(checks))
    verify(checks, backend, reporter)
    reporter.end()
    for sentence in (sentence for each in revisions for sentence in each.decide(new)):
        reporter.warn(sentence)
    return [each.plan() for each in revisions]
