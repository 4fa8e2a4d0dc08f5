"""The count that ends a merge: which trials does the source hold that our store does not?

It reads both stores afresh, so it does not depend on what the copying believes it has done.
"""

import shlex
from collections.abc import Iterator, Sequence

import pandas as pd

from capbench_tracking.inputs import EntryInputs
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.store import Store


def _ok_trials(entry: StoredEntry, inputs: EntryInputs) -> pd.DataFrame:
    trials = entry.played_with(inputs).read("trials")
    return trials[trials["status"] == "ok"]


def _count_missing(theirs: StoredEntry, ours: Sequence[StoredEntry]) -> int:
    """Count their `ok` trials for which none of our entries has one of that seed and inputs."""
    missing: set[tuple[int, int]] = set()  # by seed and time, since one may hold for several inputs
    for inputs in theirs.all_inputs():
        trials = _ok_trials(theirs, inputs)
        for entry in ours:
            trials = trials[~trials["seed"].isin(_ok_trials(entry, inputs)["seed"])]
        missing.update(zip(trials["seed"], trials["written"], strict=True))
    return len(missing)


def _missing_by_entry(theirs: Experiment, ours: Sequence[Experiment]) -> Iterator[int]:
    """Yield, for each of their entries, how many of its trials none of our records has."""
    our_entries = [record.entries() for record in ours if record.scenario == theirs.scenario]
    for key, entry in theirs.entries().items():
        yield _count_missing(entry, [entries[key] for entries in our_entries if key in entries])


def trials_left_behind(source: Store, destination: Store) -> dict[str, str]:
    """Return a sentence for each scenario of the source's project that has trials which we lack.

    Trials that are deleted in the source count too, since MLflow can still restore them.
    """
    project = source.location.project
    ours = destination.experiments_by_project().get(destination.location.project, [])
    shown = {record.scenario: record for record in source.experiments_by_project().get(project, [])}
    sentences = {}
    for record in source.experiments_by_project(with_deleted=True).get(project, []):
        missing = sum(_missing_by_entry(record, ours))
        if not missing:
            continue
        sentence = f"This store lacks {missing:,} of the source's trials."
        if record.scenario in shown and any(_missing_by_entry(shown[record.scenario], ours)):
            sentence += " One of the stores changed during the merge, so merge again."
        else:
            sentence += (
                " They are deleted there, but can be restored. Restore them in MLflow and merge "
                "again, or remove them for good with `mlflow gc`."
            )
        sentences[record.scenario] = sentence
    return sentences


def _lacks_requests(theirs: Experiment, ours: Sequence[Experiment]) -> bool:
    missing = {(run.started, event.to_json()) for run, event in theirs.events()}
    for record in ours:
        if record.scenario == theirs.scenario:
            missing -= {(run.started, event.to_json()) for run, event in record.events()}
    return bool(missing)


def projects_left_behind(source: Store, destination: Store) -> list[str]:
    """Return a sentence for each other project of the source that our store does not hold whole."""
    ours: list[Experiment] = []
    for records in destination.experiments_by_project().values():
        ours += records
    shown = source.experiments_by_project()
    sentences = []
    for project, records in source.experiments_by_project(with_deleted=True).items():
        if project == source.location.project:
            continue
        lacks_requests = any(_lacks_requests(record, ours) for record in shown.get(project, []))
        if lacks_requests or any(any(_missing_by_entry(record, ours)) for record in records):
            flag = f"--from-project {shlex.quote(project)}"
            sentences.append(f"The source has another project. Merge it with {flag}.")
    return sentences
