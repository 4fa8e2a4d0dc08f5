"""A run for each trial, nested in its entry. Writing them again changes nothing."""

import io
import re
from collections.abc import Callable
from contextlib import suppress

from capbench_tracking.boards.tables import with_arm_names
from capbench_tracking.formats.data import plain_rows, write_table
from capbench_tracking.records import PolicyRecord, Request, SettingRecord
from capbench_tracking.store.backend import Deleted
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import READY, Experiment, entry_params
from capbench_tracking.store.parts import Table, checksum
from capbench_tracking.store.runs import KIND, Run
from capbench_tracking.store.values import NewRun


def publish_trials(
    experiment: Experiment,
    entry: StoredEntry,
    setting: SettingRecord,
    policy: PolicyRecord,
    request: Request,
    advance: Callable[[int], None],
) -> None:
    """Give each stored trial one run, nested in its entry."""
    parent = entry.run
    trials = entry.read("trials")
    trials = trials[trials["seed"].isin(seeds := request.seeds)]
    measured = entry.measured(trials, request.metrics)
    trials = trials.assign(**{column: found["value"] for column, found in measured.items()})
    runs = _trial_runs(experiment, parent)
    records = [dict(zip(trials.columns, row, strict=True)) for row in plain_rows(trials)]
    metrics = "".join(f" {metric.label} {metric.version}" for metric in request.metrics)
    state = checksum(metrics.encode()) if metrics else ""  # other metrics need no new trial
    stale = [
        trial
        for trial in records
        if trial["seed"] not in runs
        or runs[trial["seed"]].tags.get(READY) != f"{trial['written']}{state}"
    ]
    advance(len(seeds) - len(stale))
    if not stale:
        return
    wanted = [trial["seed"] for trial in stale]
    details = {table: _by_seed(entry, table, wanted, setting) for table in ("arms", "rounds")}
    new, params = [], entry_params(setting, policy)
    for trial in stale:
        seed, status, error, written = map(trial.pop, ("seed", "status", "error", "written"))
        tags = {KIND: "trial", "mlflow.parentRunId": parent.id, "capbench.seed": seed}
        files = {f"{table}.csv": found[seed] for table, found in details.items() if seed in found}
        run = NewRun(
            f"{policy.label[:200]}, seed {seed}",
            tags={**tags, "mlflow.user": parent.tags.get("mlflow.user", "")},
            last={"status": status, READY: f"{written}{state}"},
            params={**params, "seed": seed},
            metrics=trial,
            files=files | ({"error.txt": error.encode()} if error else {}),
            status="FINISHED" if status in ("ok", "skipped") else "FAILED",
        )
        if seed in runs:
            with suppress(Deleted):  # Another writer has made one too, and kept that.
                runs[seed].fill(run)
            advance(1)
        else:
            new.append(run)
    step = experiment.connection.backend.runs_per_call
    for some in (new[start : start + step] for start in range(0, len(new), step)):
        advance(len(experiment.add_children(parent, some)))
    _trial_runs(experiment, parent)


def _by_seed(
    entry: StoredEntry, table: Table, seeds: list[int], setting: SettingRecord
) -> dict[int, bytes]:
    """Each seed's rows as a CSV file. They are written together, since each call is slow."""
    rows = entry.read(table)
    rows = rows[rows["seed"].isin(seeds)]
    if table == "arms" and "curves" in setting.instance:
        rows = with_arm_names(rows, setting)
    content, files = io.BytesIO(), dict[int, list[bytes]]()
    write_table(rows.drop(columns="written"), "csv", content)
    # A line break is inside a name if an odd number of quotes comes before it.
    header, *lines = re.findall(rb'(?:[^"\n]++|"[^"]*+")*+\n', content.getvalue())
    for seed, line in zip(rows["seed"].tolist(), lines, strict=True):
        files.setdefault(seed, [header]).append(line)
    return {seed: b"".join(own) for seed, own in files.items()}


def _trial_runs(experiment: Experiment, parent: Run) -> dict[int, Run]:
    """An entry's trial runs by seed. Where two writers each made one, a whole one is kept."""
    found = experiment.runs({"mlflow.parentRunId": parent.id, KIND: "trial"})
    runs: dict[int, Run] = {}
    for run in sorted(found, key=lambda run: READY not in run.tags):
        kept = runs.setdefault(int(run.tags["capbench.seed"]), run)
        if kept.id != run.id and READY in run.tags and run.status != "RUNNING":
            run.delete()
    return runs
