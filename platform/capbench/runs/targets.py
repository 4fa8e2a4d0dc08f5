"""The entries that a request asks for: which trials they lack, and how a batch is stored."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from capbench.backends.recipe import Recipe
from capbench.backends.work import Needs, Outcome, Work
from capbench.runs import provenance
from capbench.runs.plan import Plan, source_files
from capbench.scenario.contenders import Contender
from capbench.scenario.setting import Setting
from capbench_tracking.credentials import redacted
from capbench_tracking.records import PolicyRecord, Seeds, SettingRecord
from capbench_tracking.store.entry import Entry
from capbench_tracking.store.experiment import EntryKey, Experiment
from capbench_tracking.store.parts import COLUMNS, Table
from capbench_tracking.store.runs import Run
from capbench_tracking.store.store import Store

_DETAILED_SEEDS = 1_000


@dataclass
class Target:
    """An entry that a request asks for, and the seeds that it lacks."""

    plan: Plan
    setting: Setting
    contender: Contender
    setting_record: SettingRecord
    policy_record: PolicyRecord
    missing: Seeds
    experiment: Experiment | None = None
    entry: Entry | None = None
    has_succeeded: bool = False

    @property
    def _last_detailed(self) -> int:
        return self.plan.scenario.seeds[:_DETAILED_SEEDS][-1]

    @property
    def plugins(self) -> tuple[str, ...]:
        """The versions of the users' code that its trials run."""
        return () if self.contender.code.built_in else (self.contender.version,)

    def find_in(self, stored: Mapping[EntryKey, Entry], *, resume: bool) -> None:
        """Take up the stored entry, if there is one. To `resume` is to count its trials as done."""
        self.entry = stored.get((self.setting.id, self.contender.version))
        if self.entry is not None and resume and self.contender.code.has_source:
            trials = self.entry.read("trials")
            done = trials["seed"][trials["status"].isin(["ok", "skipped"])]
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
            self.entry = self.experiment.add_entry(*records, source_files(self.contender))
        self.entry.add(tables_of(outcomes))

    def work(self) -> Work:
        contender, last_detailed = self.contender, self._last_detailed
        resources = contender.resources
        return Work(
            recipe=pickle.dumps(Recipe(contender.plugin.bare(), self.setting, last_detailed)),
            data=[contender.plugin.data.archive],
            process=""
            if contender.code.built_in
            else contender.code.digest + contender.code.reference,
            seeds=self.missing,  # type: ignore[arg-type]
            needs=Needs(resources.cpus, resources.gpus, resources.memory),
            version=contender.version,
            built_in=contender.code.built_in,
            has_succeeded=self.has_succeeded,
        )

    def explained(self, outcome: Outcome) -> Outcome:
        """An outcome whose error holds no credentials, and says how to replay the trial."""
        error = outcome.error
        if error is None or error.startswith("not run:"):
            return outcome
        if outcome.went_wrong:
            replay = self.plan.replays[self.setting.id, self.contender.label]
            error += (
                f"\nReplay it under a debugger:\n  {replay.replace('<seed>', str(outcome.seed))}"
            )
        return outcome._replace(error=redacted(error))


@dataclass(frozen=True)
class OpenRequest:
    """A request that is in the store, with the entries that it asks for."""

    plan: Plan
    experiment: Experiment
    run: Run
    targets: list[Target]


def open_request(store: Store, plan: Plan, targets: list[Target], *, resume: bool) -> OpenRequest:
    """Store a request, and let its targets find their entries."""
    request = replace(plan.request, provenance=provenance.versions() | plan.request.provenance)
    plan, experiment = replace(plan, request=request), store.experiment(request.scenario)
    experiment.requests()  # refuses a newer format before anything is added
    stored = experiment.entries()
    for target in targets:
        target.plan, target.experiment = plan, experiment
        target.find_in(stored, resume=resume)
    return OpenRequest(plan, experiment, experiment.add_request(request, plan.files), targets)


def targets_of(plan: Plan) -> Iterator[Target]:
    """Each entry of a request once, however many labels it has."""
    scenario, request, seeds = plan.scenario, plan.request, plan.request.seeds
    policies = {
        contender.version: (contender, record)
        for contender, record in zip(scenario.contenders, request.policies, strict=True)
    }
    for setting, setting_record in zip(scenario.settings, request.settings, strict=True):
        for contender, policy_record in policies.values():
            yield Target(plan, setting, contender, setting_record, policy_record, missing=seeds)


def tables_of(outcomes: list[Outcome]) -> dict[Table, dict[str, Any]]:
    """A batch as the columns of its parts."""
    by_field = dict(zip(Outcome._fields, zip(*outcomes, strict=True), strict=True))
    trials: dict[str, Any] = {name: list(by_field[name]) for name in COLUMNS["trials"]}
    reported = [diagnostics or {} for diagnostics in by_field["diagnostics"]]
    for name in sorted(set().union(*reported)):
        trials[f"diagnostics.{name}"] = [diagnostics.get(name) for diagnostics in reported]
    tables: dict[Table, dict[str, Any]] = {"trials": trials}
    detailed = {outcome.seed: outcome.details for outcome in outcomes if outcome.details}
    for table in ("rounds", "arms") if detailed else ():
        pieces = [details[table] for details in detailed.values()]
        columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        rows = len(next(iter(pieces[0].values())))
        tables[table] = {"seed": np.repeat(list(detailed), rows), **columns}
    return tables
