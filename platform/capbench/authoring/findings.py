"""The verdicts that the checks of policies and of environments give."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple


class Check(StrEnum):
    """One part of a contract, by the name under which its verdict is printed."""

    ACTIONS = "actions"
    STEPS = "steps"
    SEED = "seed"
    NOISE = "noise"
    BOUNDS = "bounds"
    SETTLED = "settled"
    KERNELS = "kernels"
    TIME = "time"


class Finding(NamedTuple):
    """The verdict of one check. A failure's `detail` says what to change."""

    check: Check
    passed: bool
    detail: str

    def __str__(self) -> str:
        verdict = "ok  " if self.passed else "FAIL"
        detail = self.detail.replace("\n", "\n      ")
        return f"{verdict}  {self.check}: {detail}"


def verdicts(passes: Mapping[Check, str], faults: Mapping[Check, str | None]) -> list[Finding]:
    """Return a finding for each check in `passes`: its fault if it has one, or else that text."""
    findings = []
    for check, text_if_passed in passes.items():
        fault = faults.get(check)
        findings.append(Finding(check, passed=not fault, detail=fault or text_if_passed))
    return findings


def raise_failures(findings: Sequence[Finding], error_class: type[Exception]) -> None:
    """Raise an error that lists the failures, if there are any."""
    __tracebackhide__ = True
    failures = [str(finding) for finding in findings if not finding.passed]
    if failures:
        raise error_class("\n".join(failures))
