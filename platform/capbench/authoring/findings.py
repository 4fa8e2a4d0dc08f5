"""What the checks of policies and of environments share."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Finding(NamedTuple):
    """The verdict of one check. A failure's `detail` says what to change."""

    check: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        detail = self.detail.replace("\n", "\n      ")
        return f"{'ok  ' if self.passed else 'FAIL'}  {self.check}: {detail}"


def global_random_state() -> object:
    """What changes when anything draws from `random` or `np.random`."""
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2:]


def insist(findings: Sequence[Finding], error: type[Exception]) -> None:
    """Raise an error that lists the failures, if there are any."""
    __tracebackhide__ = True
    if failures := [finding for finding in findings if not finding.passed]:
        raise error("\n".join(map(str, failures)))
