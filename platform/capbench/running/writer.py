"""The one writer: finds the trials that are not stored yet, and stores their batches."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from capbench.execution.job import Job
from capbench.execution.work import Needs, Outcome, Work
from capbench.running.plan import Plan, source_files
from capbench.scenario.contenders import Contender
from capbench.scenario.setting import Setting
from capbench_tracking.credentials import redacted
from capbench_tracking.records import PolicyRecord, Seeds, SettingRecord
from capbench_tracking.store.entry import Entry
from capbench_tracking.store.experiment import EntryKey, Experiment
from capbench_tracking.store.parts import COLUMNS, Table
from capbench_tracking.store.runs import Run

_DETAILED_SEEDS = 1_000


@dataclass(kw_only=True)
class Target:
    """An entry that a request asks for, and the seeds that it lacks."""

    plan: Plan
    setting: Setting
    contender: Contender
    setting_record: SettingRecord
    policy_record: PolicyRecord
    missing: Seeds
    entry: Entry | None = None
    has_succeeded: bool = False

    def find_in(self, stored: Mapping[EntryKey, Entry], *, resume: bool) -> None:
        """Take up the stored entry, if there is one. To `resume` is to count its trials as done."""
        self.entry = stored.get((self.setting.id, self.contender.version))
        if self.entry is not None and resume and self.contender.code.has_source:
            trials = self.entry.read("trials")
            done = trials["seed"][trials["status"].isin(["ok", "skipped"])]
            self.missing = self.missing[~np.isin(self.missing, done)]
            self.has_succeeded = bool((trials["status"] == "ok").any())

    def open(self, experiment: Experiment) -> Entry:
        """The entry in the store, made if it is new."""
        if self.entry is None:
            self.entry = experiment.add_entry(
                self.plan.request,
                self.setting_record,
                self.policy_record,
                source_files(self.contender),
            )
        return self.entry

    def work(self) -> Work:
        contender, seeds = self.contender, self.plan.scenario.seeds
        last_detailed = seeds[:_DETAILED_SEEDS][-1]
        resources = contender.resources
        return Work(
            job=pickle.dumps(Job(contender.code, contender.arguments, self.setting, last_detailed)),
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


def targets_of(plan: Plan) -> Iterator[Target]:
    """Each entry of a request once, however many labels it has."""
    scenario, request, seeds = plan.scenario, plan.request, plan.request.seeds
    policies = {
        contender.version: (contender, record)
        for contender, record in zip(scenario.contenders, request.policies, strict=True)
    }
    for setting, setting_record in zip(scenario.settings, request.settings, strict=True):
        for contender, policy_record in policies.values():
            yield Target(
                plan=plan,
                setting=setting,
                contender=contender,
                setting_record=setting_record,
                policy_record=policy_record,
                missing=seeds,
            )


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
