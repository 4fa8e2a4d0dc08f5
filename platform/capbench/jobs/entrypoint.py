"""The program of a submitted job. It runs on the head, from the submitter's copy of capbench."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from capbench.api.status import exit_with_status
from capbench.errors import InputError
from capbench.jobs.submission import START_A_SERVER, WINNERS, Submission, server
from capbench.runs import runner
from capbench.runs.options import open_backend
from capbench.runs.progress import Reporter
from capbench_tracking.boards.board import Board
from capbench_tracking.errors import StoreError
from capbench_tracking.formats.summaries import end_of_run
from capbench_tracking.formats.terminal import print_sheets
from capbench_tracking.store.store import Store


def _own_cluster() -> str | None:
    """The address that the raylet above this job uses.

    Ray guesses a job's RAY_ADDRESS from the machine's processes, and may pick another Ray there.
    """
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if parent.name() == "raylet":
                flags = dict(word.partition("=")[::2] for word in parent.cmdline())
                return flags.get("--gcs-address")
    return None


def _run(private: Path) -> None:
    submission = Submission.read(Path.cwd())
    submission.enter(private)
    if address := _own_cluster():
        os.environ["RAY_ADDRESS"] = address
    options, reporter = submission.options, Reporter()
    uri = options.location.uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    options = replace(options, location=server(uri, options.location.project))
    try:
        Store(options.location, reporter.warn)
    except StoreError as error:
        raise InputError(f"the cluster cannot use {error}. {START_A_SERVER}") from None

    def show(boards: list[Board]) -> None:
        reporter.say(f"The results, plots and report are in MLflow at {options.location}.")
        print_sheets(end_of_run(boards))
        sys.stdout.flush()

    if submission.search_options is None:
        backend = open_backend(options, [plan.scenario for plan in submission.plans])
        finished = runner.execute(submission.plans, options, backend, show)
    else:
        from capbench.tuning.tuner import tune

        def announce(winners: object) -> None:
            print(f"\n{WINNERS}{json.dumps(winners)}")

        finished = tune(submission.plans[0], options, submission.search_options, announce, show)
    sys.exit(1 if finished.failed else 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="capbench-") as _private:
        exit_with_status(lambda: _run(Path(_private)))
