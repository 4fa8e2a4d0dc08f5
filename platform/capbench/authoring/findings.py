"""What the checks of policies and of environments share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from capbench.compiling import global_generators


class Finding(NamedTuple):
    """The verdict of one check. A failure's `detail` says what to change."""

    check: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        verdict = "ok  " if self.passed else "FAIL"
        detail = self.detail.replace("\n", "\n      ")
        return f"{verdict}  {self.check}: {detail}"


def verdicts(passes: Mapping[str, str], faults: Mapping[str, str]) -> list[Finding]:
    """Return a finding for each check: its fault if it has one, or else its text in `passes`."""
    return [
        Finding(check, check not in faults, faults.get(check, detail))
        for check, detail in passes.items()
    ]


def insist(findings: Sequence[Finding], error: type[Exception]) -> None:
    """Raise an error that lists the failures, if there are any."""
    __tracebackhide__ = True
    failures = [str(finding) for finding in findings if not finding.passed]
    if failures:
        raise error("\n".join(failures))


GeneratorMarks = dict[str, bytes]
"""For each global random generator by name, a value that changes with every draw."""


def generator_marks() -> GeneratorMarks:
    """Return the marks of the global generators as they are now."""
    traces = zip(global_generators.NAMES, global_generators.traces(), strict=True)
    return {name: words.tobytes() for name, words in traces}


def fixed_seed_fault(one_seed: GeneratorMarks, other_seed: GeneratorMarks) -> str | None:
    """Two seeds lead to the same marks only if the plugin has put its own seed in their place."""
    for name, mark in one_seed.items():
        if mark == other_seed[name]:
            return (
                f"it seeds the global random generator {name} alike in all trials, so their draws "
                "would count as repeats that they are not. Leave the seeding to capbench"
            )
    return None
