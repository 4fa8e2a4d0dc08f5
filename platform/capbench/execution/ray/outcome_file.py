"""The file to which a sandbox appends each outcome, and which Ray's driver reads in the end.

A message for each trial would wake the worker, which takes longer than a quick trial. And a file
keeps the finished trials if the sandbox dies.
"""

import io
import pickle
from typing import IO

from capbench.execution.tasks import Outcome, TrialStatus

_STATUS_BY_VALUE = {status.value: status for status in TrialStatus}  # Calling the enum is slower.


def append_outcome(file: IO[bytes], outcome: Outcome) -> None:
    """Write an outcome. It is pickled as a plain tuple, since naming classes takes longer."""
    seed, status, *other_fields = outcome
    file.write(pickle.dumps((seed, str(status), other_fields)))
    file.flush()


def read_outcomes(content: bytes) -> list[Outcome]:
    """Return the whole outcomes of a file. A kill may have cut the last one short."""
    stream = io.BytesIO(content)
    outcomes: list[Outcome] = []
    while True:
        try:
            seed, status, other_fields = pickle.load(stream)
        except (EOFError, pickle.UnpicklingError):
            return outcomes
        outcomes.append(Outcome(seed, _STATUS_BY_VALUE[status], *other_fields))
