"""The long form of tests/test_histories.py: draw histories until one breaks a promise.

It exits with 1 if one does, after printing that history without the steps that it can spare.
Run by another checkout's Python, it tests that checkout.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from histories.checks import Promise
from histories.dials import DIALS
from histories.machine import Histories
from histories.study import BrokenPromiseError, Study, make_empty_store

STEPS = 12  # the most rules in one history


class SearchOver(BaseException):
    """Hypothesis lets this through, where it would play an `Exception`'s history again."""


class TimedHistories(Histories):
    """These end the search with the first that breaks a promise, or that passes the deadline."""

    deadline = 0.0

    def teardown(self):
        super().teardown()
        if self.study.error or time.monotonic() > self.deadline:
            raise SearchOver


class Search:
    def __init__(self, empty_store, options):
        self.empty_store = empty_store
        self.options = options
        self.deadline = time.monotonic() + options.seconds
        self.studies = []

    def draw_histories(self):
        """Return the error of the first history that breaks a promise, or None."""
        settings = hypothesis.settings(
            max_examples=10**9,
            stateful_step_count=STEPS,
            deadline=None,
            database=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        next_machine = hypothesis.seed(self.options.seed)(partial(self._next_machine))
        try:
            run_state_machine_as_test(next_machine, settings=settings)
        except SearchOver:
            return self.studies[-1].error

    def _next_machine(self):
        dials = [name for name in self.options.dials if name not in self.options.without]
        machine = TimedHistories(self.empty_store, dials, self.options.waive)
        machine.deadline = self.deadline
        self.studies.append(machine.study)
        return machine

    def shortened(self, error):
        """Leave out each step in turn, as long as the rest still break the same promise."""
        for index in reversed(range(1, len(error.steps) - 1)):
            if index >= len(error.steps):
                continue
            other_error = self._error_of(error.steps[:index] + error.steps[index + 1 :])
            if other_error and other_error.fault.promise is error.fault.promise:
                error = other_error
        return error

    def _error_of(self, steps):
        study = Study(self.empty_store, self.options.waive)
        try:
            for step in steps:
                study.take(*step)
        except BrokenPromiseError as error:
            return error
        finally:
            study.close()
        return None


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800, help="start no history after that")
    parser.add_argument("--seed", type=int, default=0)
    names = {"nargs": "+", "choices": list(DIALS), "metavar": "DIAL"}
    parser.add_argument("--dials", default=list(DIALS), help="edit only these", **names)
    parser.add_argument("--without", default=[], help="never edit these", **names)
    promises = {"nargs": "+", "type": Promise, "choices": list(Promise)}
    parser.add_argument("--waive", default=[], help="pass over these promises", **promises)
    return parser.parse_args()


def main():
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        search = Search(make_empty_store(Path(folder, "empty")), options)
        error = search.draw_histories()
        steps = sum(len(study.steps) for study in search.studies)
        print(f"Seed {options.seed}: {len(search.studies)} histories, with {steps} steps in all.")
        if error:
            print(f"The last breaks a promise.\n{error}", flush=True)
            sys.exit(f"\nShortened:\n{search.shortened(error)}")
        print("None breaks a promise.")


if __name__ == "__main__":
    main()
