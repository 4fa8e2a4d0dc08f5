"""Giving a user's plugin a new version when its results have changed and its source has not.

The new version is the source's, hashed with a random mark. From there on it is like an edit: the
old trials stay under the old version, and come back if the plugin gives their results again.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from capbench.execution.entry import Entry
from capbench.execution.tasks import Backend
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
from capbench_tracking.records import Readings, differences
from capbench_tracking.store.experiment import Experiment


def needs_checks(plan: Plan, *, is_new: bool) -> bool:
    """Whether anything is played before the trials. A new store needs only the probes."""
    first = len(plan.scenario.policies) if is_new else 0
    return any(plugin.needs_checks for plugin in plan.scenario.plugins[first:])


class Revision:
    """Chooses the revision of each user's plugin in one plan."""

    def __init__(self, plan: Plan, experiment: Experiment) -> None:
        self._plan, self._past, scenario = plan, Past(experiment, plan.request.owner), plan.scenario
        self._metrics = {m.plugin.version: m for m in scenario.metrics if m.plugin.needs_checks}
        self._policies = {c.version: c for c in scenario.policies if c.plugin.needs_checks}
        self._worlds = {
            s.id: s for s in scenario.settings if any(p.needs_checks for p in s.plugins)
        }
        identities = (*self._worlds, *self._policies, *self._metrics)
        self._marks = {identity: self._past.marks(identity)[0] for identity in identities}
        self._changed: list[str] = []
        self._probes: dict[str, Check] = {}
        self._entries: list[Check] = []

    def checks(self) -> list[Check]:
        """A probe of each setting with a user's world or metric, and a trial of each entry."""
        metrics = [metric.plugin for metric in self._metrics.values()]
        for setting in self._plan.scenario.settings:
            if metrics or setting.id in self._worlds:
                names = (p.code.name for p in (*setting.plugins, *metrics) if p.needs_checks)
                entry = Entry(" or ".join(names), None, setting, metrics)
                stored = self._past.probe(entry, self._marks)
                entry = replace(entry, rounds=int(stored.get(ROUNDS) or 0))
                self._probes[setting.id] = Check(entry, 0, stored)
        for entry in (replace(entry, metrics=metrics) for entry in self._plan.entries):
            if entry.needs_checks:
                self._entries += itertools.islice(self._checks_of(entry), 1)
        return [*self._probes.values(), *self._entries]

    def _checks_of(self, entry: Entry) -> Iterator[Check]:
        """One for each revision of the entry that has trials, the newest first."""
        (setting, policy), past = entry.key, self._past
        for pair in itertools.product(past.marks(setting), past.marks(policy)):
            marks = self._marks | dict(zip((setting, policy), pair, strict=True))
            if not (seeds := past.seeds(entry, marks)):
                continue
            # A late seed, since state that carries over between trials spares the first. And one
            # that has its rounds, which only the first seeds keep.
            seed = max((s for s in seeds if s <= entry.last_detailed), default=seeds[0])
            outcome = past.outcome(entry, marks, seed)
            assert outcome is not None
            # Without a probe, as in a store of 13ca22b, only a whole trial can check a metric.
            probed = self._probes[setting].stored if outcome.metrics else {}
            if all(f"{version}/value" in probed for version in outcome.metrics):
                entry = shortened(entry, outcome)[0]
            if entry.needs_checks:
                check = Check(entry, seed, other_seed=seeds[0])
                check.stored = self._stored(check, self._marks)
                yield check

    def _stored(self, check: Check, marks: Marks) -> Readings:
        """What a check should give, if the plugins are at some revisions."""
        entry = check.entry
        if entry.policy is None:
            stored = self._past.probe(entry, marks)
            # A probe of another length, which another revision may have had, says nothing.
            rounds = {readings.get(ROUNDS) for readings in (stored, check.found)} - {None}
            return stored if len(rounds) < 2 else {}
        outcome = self._past.outcome(entry, marks, check.seed)
        if outcome is not None and entry.rounds is not None and outcome.rounds:
            outcome = cut_at(entry, outcome, entry.rounds)[1]
        return {} if outcome is None else readings_of(entry, outcome)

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
                if check.entry.setting.id == identity
                and not (check.entry.key[1] in self._policies and ROUNDS in probe.stored)
            ]
            if found := self._choose(identity, TRIAL, [probe, *own], new):
                said[f"The environment {setting.plugins[0].code.name}"] = found
        for version, policy in self._policies.items():
            own = [c for c in self._entries if c.entry.key[1] == version]
            if found := self._choose(version, TRIAL, own, new):
                said[policy.label] = found
                self._changed.append(revised(version, self._marks[version]))
        for version, metric in self._metrics.items():
            own = [*self._entries, *self._probes.values()]
            if found := self._choose(version, version, own, new):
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
            policies=[
                replace(p, version=now(p.version), settings=[*map(now, p.settings)])
                for p in request.policies
            ],
            metrics=[replace(m, version=now(m.version)) for m in request.metrics],
            revisions=marks,
            changed=self._changed,
            probes={
                now(setting): renamed(check.found, metric_versions(check.entry, marks))
                for setting, check in self._probes.items()
                if ROUNDS in check.found
            },
        )
        return replace(self._plan, scenario=scenario, request=request)


def check(revisions: Sequence[Revision], backend: Backend, reporter: Reporter) -> None:
    """Play the checks, and have each plan choose its revisions."""
    checks, new = [check for each in revisions for check in each.checks()], os.urandom(8).hex()
    if stored := sum(check.entry.policy is not None for check in checks):
        entries = counted(stored, "stored entry", "stored entries")
        reporter.say(f"Checking {entries} on {backend.description}.")
    reporter.begin("checks", len(checks))
    verify(checks, backend, reporter)
    reporter.end()
    for sentence in (sentence for each in revisions for sentence in each.decide(new)):
        reporter.warn(sentence)
