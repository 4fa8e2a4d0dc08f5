"""The one writer: it stores a plan's request, and its entries' trials as they come."""

from collections import ChainMap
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
from capbench_tracking.boards.board import Board, Selection
from capbench_tracking.boards.ranked_by import check_objective
from capbench_tracking.boards.reading import read_board
from capbench_tracking.credentials import redacted
from capbench_tracking.measures import ARM_ROW, ROUND_ROW, result_of
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.parts import COLUMNS, Table
from capbench_tracking.store.sharing import writing_to


class Writer:
    """Keeps one plan in its experiment. To `resume` is to count the stored trials as done."""

    def __init__(self, plan: Plan, experiment: Experiment, *, resume: bool) -> None:
        request = replace(plan.request, provenance=provenance.versions() | plan.request.provenance)
        self.plan, self.experiment = replace(plan, request=request), experiment
        self.stored = experiment.entries()
        self.failed = 0  # trials that failed or timed out
        self.unmeasured = 0  # trials that are `ok`, but on which a metric failed
        # Their new trials take the place of the stored ones.
        self._replaced = {
            entry.key
            for entry in plan.entries
            if entry.key in self.stored
            and not (resume and all(plugin.has_source for plugin in entry.plugins))
        }

    def add_request(self) -> None:
        with writing_to(self.experiment):
            self.run = self.experiment.add_request(self.plan.request, self.plan.files)

    def task(self, entry: Entry) -> Task:
        """The trials that an entry lacks."""
        request, stored = self.plan.request, self.stored.get(entry.key)
        if stored is None or entry.key in self._replaced:
            return entry.task(request.seeds)
        missing = np.setdiff1d(request.seeds, stored.done(request.seeds, request.metrics))
        return entry.task(missing, has_succeeded="ok" in stored.read("trials")["status"].array)

    def add(self, entry: Entry, outcomes: Sequence[Outcome], reporter: Reporter) -> None:
        """Store some trials of an entry, and tell the user of their errors."""
        outcomes = [
            self._explained(entry, each, reporter) if each.error or each.metrics else each
            for each in outcomes
        ]
        for metric in self.plan.request.metrics:
            if any(metric.column in outcome.values for outcome in outcomes):
                raise InputError(
                    f"the environment measures {metric.label!r} itself. Give the metric a `label`"
                )
        if entry.key not in self.stored:
            sources = [
                source_files(each, folder_in_entry(plugin, each))
                for plugin in entry.users_plugins
                for each in plugin.with_inner
            ]
            records = self.plan.request, *self.plan.records(entry)
            self.stored[entry.key] = self.experiment.add_entry(*records, ChainMap(*sources))
        libraries = next(filter(None, (outcome.libraries for outcome in outcomes)), None)
        replacing = entry.key in self._replaced
        self.stored[entry.key].add(columns_of(outcomes), replacing=replacing, libraries=libraries)

    def board(self) -> Board:
        request = self.plan.request
        board = read_board(self.experiment, Selection(owner=request.owner), request)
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
