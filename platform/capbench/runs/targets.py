"""The entries that a request asks for: which trials they lack, and how a batch is stored."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from capbench.execution.recipe import Recipe
from capbench.execution.work import MetricValue, Outcome, Work
from capbench.plugins.configured import Plugin
from capbench.runs import provenance
from capbench.runs.plan import Plan, folder_in_entry, source_files
from capbench.scenario.policies import PolicyEntry
from capbench.scenario.setting import Setting
from capbench_tracking.credentials import redacted
from capbench_tracking.records import DETAILED_SEEDS, PolicyRecord, Seeds, SettingRecord
from capbench_tracking.store.entry import Entry
from capbench_tracking.store.experiment import EntryKey, Experiment
from capbench_tracking.store.parts import COLUMNS, Table
from capbench_tracking.store.runs import Run
from capbench_tracking.store.sharing import writing_to


@dataclass
class Target:
    """An entry that a request asks for, and the seeds that it lacks."""

    plan: Plan
    setting: Setting
    policy: PolicyEntry
    setting_record: SettingRecord
    policy_record: PolicyRecord
    missing: Seeds
    experiment: Experiment | None = None
    entry: Entry | None = None
    has_succeeded: bool = False
    replaces: bool = False  # whether its trials take the place of stored ones

    @property
    def _last_detailed(self) -> int:
        return self.plan.scenario.seeds[:DETAILED_SEEDS][-1]

    @cached_property
    def recipe(self) -> Recipe:
        metrics = {metric.plugin.version: metric.plugin for metric in self.plan.scenario.metrics}
        return Recipe(self.policy.plugin, self.setting, [*metrics.values()], self._last_detailed)

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        """The users' own code that decides its regret."""
        playing = (self.policy.plugin, *self.setting.plugins)
        return tuple(plugin for plugin in playing if plugin.needs_checks)

    def find_in(self, stored: Mapping[EntryKey, Entry], *, resume: bool) -> None:
        """Take up the stored entry, if there is one. To `resume` is to count its trials as done."""
        self.entry = stored.get((self.setting.id, self.policy.version))
        resume = resume and all(plugin.has_source for plugin in self.recipe.plugins)
        self.replaces = self.entry is not None and not resume
        if self.entry is not None and resume:
            trials = self.entry.read("trials")
            done = trials["seed"][trials["status"].isin(["ok", "skipped"])]
            for measured in self.entry.measured(trials, self.plan.request.metrics).values():
                done = np.setdiff1d(done, trials["seed"][measured["error"].notna()])
            done = np.setdiff1d(done, self._without_details(self.entry, trials))
            self.missing = self.missing[~np.isin(self.missing, done)]
            self.has_succeeded = bool((trials["status"] == "ok").any())

    def _without_details(self, entry: Entry, trials: Any) -> Seeds:
        """The seeds whose rounds or arms are wanted and not there, as after damage."""
        wanted = trials["seed"][(trials["status"] == "ok") & trials["seed"].isin(self.missing)]
        wanted = wanted[wanted <= self._last_detailed]
        for_plots = (entry.read(table)["seed"].unique() for table in ("rounds", "arms"))
        return np.setdiff1d(wanted, np.intersect1d(*for_plots) if len(wanted) else [])

    def add(self, outcomes: list[Outcome]) -> None:
        """Store a batch, in a new entry if there is none."""
        if self.entry is None:
            assert self.experiment is not None
            records = self.plan.request, self.setting_record, self.policy_record
            files = [
                source_files(each, folder_in_entry(p, each))
                for p in self.plugins
                for each in p.with_inner
            ]
            self.entry = self.experiment.add_entry(*records, ChainMap(*files))
        libraries = next(filter(None, (outcome.libraries for outcome in outcomes)), None)
        self.entry.add(tables_of(outcomes), replacing=self.replaces, libraries=libraries)

    def work(self) -> Work:
        work = self.recipe.work(self.missing, self.policy.resources)  # type: ignore[arg-type]
        return replace(work, has_succeeded=self.has_succeeded)

    def explained(self, outcome: Outcome) -> Outcome:
        """An outcome whose error holds no credentials, and says how to replay the trial."""
        replay = self.plan.replays[self.setting.name, self.policy.label]

        def replayable(error: str) -> str:
            command = replay.replace("<seed>", str(outcome.seed))
            return redacted(f"{error}\nReplay it under a debugger:\n  {command}")

        if failed := {v: m.error for v, m in (outcome.metrics or {}).items() if m.error}:
            errors = {
                version: MetricValue(None, replayable(text)) for version, text in failed.items()
            }
            return outcome._replace(metrics={**(outcome.metrics or {}), **errors})
        if outcome.error is None or outcome.error.startswith("not run:"):
            return outcome
        return outcome._replace(
            error=(replayable if outcome.went_wrong else redacted)(outcome.error)
        )


@dataclass(frozen=True)
class OpenRequest:
    """A request that is in the store, with the entries that it asks for."""

    plan: Plan
    experiment: Experiment
    run: Run
    targets: list[Target]


def open_request(
    experiment: Experiment, plan: Plan, targets: list[Target], *, resume: bool
) -> OpenRequest:
    """Store a request, and let its targets find their entries."""
    request = replace(plan.request, provenance=provenance.versions() | plan.request.provenance)
    plan, stored = replace(plan, request=request), experiment.entries()
    for target in targets:
        target.plan, target.experiment = plan, experiment
        target.find_in(stored, resume=resume)
    with writing_to(experiment):
        return OpenRequest(plan, experiment, experiment.add_request(request, plan.files), targets)


def targets_of(plan: Plan) -> Iterator[Target]:
    """Each entry of a request once, however many labels it has."""
    scenario, request, seeds = plan.scenario, plan.request, plan.request.seeds
    policies = {
        policy.version: (policy, record)
        for policy, record in zip(scenario.policies, request.policies, strict=True)
    }
    for setting, setting_record in zip(scenario.settings, request.settings, strict=True):
        for policy, policy_record in policies.values():
            yield Target(plan, setting, policy, setting_record, policy_record, missing=seeds)


def tables_of(outcomes: list[Outcome]) -> dict[Table, dict[str, Any]]:
    """A batch as the columns of its parts."""
    by_field = dict(zip(Outcome._fields, zip(*outcomes, strict=True), strict=True))
    trials: dict[str, Any] = {name: list(by_field[name]) for name in COLUMNS["trials"]}
    reported = [diagnostics or {} for diagnostics in by_field["diagnostics"]]
    for name in sorted(set().union(*reported)):
        trials[f"diagnostics.{name}"] = [diagnostics.get(name) for diagnostics in reported]
    tables: dict[Table, dict[str, Any]] = {"trials": trials}
    measured = [
        {"seed": outcome.seed, "metric": version, "regret": outcome.regret, **found._asdict()}
        for outcome in outcomes
        for version, found in (outcome.metrics or {}).items()
    ]
    if measured:
        tables["metrics"] = {name: [row[name] for row in measured] for name in COLUMNS["metrics"]}
    detailed = {outcome.seed: outcome.details for outcome in outcomes if outcome.details}
    for table in ("rounds", "arms") if detailed else ():
        pieces = [details[table] for details in detailed.values()]
        # An environment may give some seeds more arms, or more columns, than others.
        rows = [len(next(iter(piece.values()))) for piece in pieces]
        columns = {
            name: np.concatenate(
                [
                    p[name] if name in p else np.full(n, np.nan)
                    for p, n in zip(pieces, rows, strict=True)
                ]
            )
            for name in max(pieces, key=len)
        }
        tables[table] = {"seed": np.repeat(list(detailed), rows), **columns}
    return tables
