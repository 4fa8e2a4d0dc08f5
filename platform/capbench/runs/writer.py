"""The one writer: it stores a plan's request, and its entries' trials as they come."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from capbench.errors import InputError
from capbench.execution.entry import Entry
from capbench.execution.tasks import MetricValue, Outcome, Task
from capbench.runs import provenance
from capbench.runs.plan import Plan, folder_in_entry, source_files
from capbench.runs.progress import Reporter
from capbench.runs.request_inputs import RequestInputs, entry_inputs
from capbench_tracking.boards.board import Board, Selection
from capbench_tracking.boards.old_code import Project
from capbench_tracking.boards.ranked_by import check_objective
from capbench_tracking.boards.reading import read_board
from capbench_tracking.credentials import redacted
from capbench_tracking.inputs import InputsByVersion
from capbench_tracking.measures import ARM_ROW, ROUND_ROW, result_of
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.parts import COLUMNS, Table
from capbench_tracking.store.sharing import writing_to


class Writer:
    """Keeps one plan in its experiment.

    Attributes:
        failed: the trials that failed or timed out.
        unmeasured: the trials that are `ok`, but on which a metric failed.
    """

    def __init__(self, plan: Plan, experiment: Experiment, *, resume: bool) -> None:
        """To `resume` is to count the stored trials as done."""
        request = replace(plan.request, provenance=provenance.versions() | plan.request.provenance)
        self.plan = replace(plan, request=request)
        self.experiment = experiment
        self.inputs = RequestInputs(plan, experiment)
        self.failed = 0
        self.unmeasured = 0
        self._stored = experiment.entries()
        # The new trials of these entries take the place of the stored ones.
        self._replaced = {
            entry.key
            for entry in plan.entries
            if entry.key in self._stored and not (resume and self._may_reuse(entry))
        }

    def _may_reuse(self, entry: Entry) -> bool:
        if any(self.inputs.is_known_to_vary(plugin) for plugin in entry.plugins):
            return False
        return all(plugin.has_source for plugin in entry.plugins)

    def add_request(self) -> None:
        plan = self.plan
        with writing_to(self.experiment):
            self.run = self.experiment.add_request(plan.request, plan.files, self.inputs.by_version)

    def stored(self, entry: Entry) -> StoredEntry:
        """Return those of an entry's stored trials that count for this request."""
        return self._stored[entry.key].played_with(entry_inputs(entry, self.inputs.by_version))

    def task(self, entry: Entry) -> Task:
        """Return the trials that an entry lacks."""
        request = self.plan.request
        if entry.key not in self._stored or entry.key in self._replaced:
            return entry.task(request.seeds)
        stored = self.stored(entry)
        missing = np.setdiff1d(request.seeds, stored.done(request.seeds, request.metrics))
        return entry.task(missing, has_succeeded="ok" in stored.read("trials")["status"].array)

    def add_inputs(self, inputs: InputsByVersion) -> None:
        if self.inputs.add(inputs):
            self.experiment.set_inputs(self.run, self.inputs.by_version)

    def add(
        self, entry: Entry, outcomes: Sequence[Outcome], inputs: InputsByVersion, reporter: Reporter
    ) -> None:
        """Store some trials of an entry with their inputs, and tell the user of their errors."""
        outcomes = [
            self._explained(entry, outcome, reporter)
            if outcome.error or outcome.metrics
            else outcome
            for outcome in outcomes
        ]
        for metric in self.plan.request.metrics:
            if any(metric.column in outcome.values for outcome in outcomes):
                raise InputError(
                    f"the environment measures {metric.label!r} itself. Give the metric a `label`"
                )
        if entry.key not in self._stored:
            self._stored[entry.key] = self._new_entry(entry)
        self.add_inputs(inputs)  # first, so that no stored trial has an input that nobody looks at
        stored = self._stored[entry.key].played_with(entry_inputs(entry, inputs))
        stored.add(columns_of(outcomes), replacing=entry.key in self._replaced)

    def _new_entry(self, entry: Entry) -> StoredEntry:
        sources: dict[str, bytes] = {}
        for outer in entry.users_players:
            for plugin in outer.with_inner:
                sources = source_files(plugin, folder_in_entry(outer, plugin)) | sources
        setting, policy = self.plan.records(entry)
        return self.experiment.add_entry(self.plan.request, setting, policy, sources)

    def board(self, project: Project) -> Board:
        request = self.plan.request
        board = read_board(project, self.experiment, Selection(owner=request.owner), request)
        assert board is not None
        self.experiment.check_kept(request)
        check_objective(board)
        return board

    def _explained(self, entry: Entry, outcome: Outcome, reporter: Reporter) -> Outcome:
        """An outcome whose errors hold no credentials, and say how to replay the trial."""
        scenario, setting = self.plan.scenario, entry.setting.name
        where = scenario.name if setting == "default" else f"{scenario.name} ({setting})"

        def reported(who: str, error: str) -> str:
            if not error.startswith("not run:"):
                command = self.plan.replays[setting, entry.label]
                error += "\nReplay it under a debugger:\n  "
                error += command.replace("<seed>", str(outcome.seed))
            reporter.failure(who, where, error := redacted(error))
            return error

        if outcome.went_wrong:
            self.failed += 1
            return outcome._replace(error=reported(entry.label, outcome.error or ""))
        if outcome.error:  # why it was skipped
            return outcome._replace(error=redacted(outcome.error))
        failed = {
            metric.plugin.version: MetricValue(None, reported(f"The metric {metric.label}", error))
            for metric in scenario.metrics
            if (error := outcome.metrics[metric.plugin.version].error)
        }
        self.unmeasured += bool(failed)
        return outcome._replace(metrics={**outcome.metrics, **failed})


def columns_of(outcomes: Sequence[Outcome]) -> dict[Table, dict[str, Any]]:
    """Some trials as the columns of their parts."""
    rows = [{"seed": o.seed, "status": o.status, "error": o.error, **o.values} for o in outcomes]
    names = [*COLUMNS["trials"], *sorted(set().union(*rows) - COLUMNS["trials"].keys())]
    tables: dict[Table, Any] = {"trials": {n: [row.get(n) for row in rows] for n in names}}
    measured = [
        {"seed": o.seed, "metric": version, "regret": result_of(o.values), **found._asdict()}
        for o in outcomes
        for version, found in o.metrics.items()
    ]
    if measured:
        tables["metrics"] = {name: [row[name] for row in measured] for name in COLUMNS["metrics"]}
    kinds: dict[Table, Any] = {"rounds": ROUND_ROW, "arms": ARM_ROW}
    for table, kind in kinds.items():
        pieces = [getattr(outcome, table) for outcome in outcomes]
        if len(records := np.frombuffer(b"".join(pieces), kind)):
            counts = [len(piece) // kind.itemsize for piece in pieces]
            seeds = np.repeat(tables["trials"]["seed"], counts)
            tables[table] = {"seed": seeds, **{name: records[name] for name in kind.names}}
    return tables
