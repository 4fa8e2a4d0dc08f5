"""Playing a trial again, to see whether users' plugins still give what they gave.

A plugin may read anything: a file, a variable, a library. We cannot see all that it reads, so we
compare its results. The same check shows whether a seed fixes a new plugin's result.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.execution.entry import Entry, rounds_to_check
from capbench.execution.tasks import Backend, Outcome
from capbench.runs.progress import Reporter
from capbench.runs.watching import batches
from capbench_tracking.measures import ROUND_ROW
from capbench_tracking.records import Readings, differences

TRIAL = "trial"  # begins the keys of a trial's own readings; a metric's begin with its version
ROUNDS = f"{TRIAL}/rounds"  # only where it was cut short


def readings_of(entry: Entry, outcome: Outcome) -> Readings:
    """What a play of an entry gave. If it was cut short, only its regret and value count."""
    player = entry.policy or next(iter(entry.setting.plugins), None)
    own: dict[str, Any] = {"status": outcome.status}
    own |= _libraries(outcome.libraries.get(player.version, {}) if player else {})
    values = outcome.values if outcome.status == "ok" else {}
    if entry.rounds is None or entry.policy is None:
        own |= {name: value for name, value in values.items() if name != "seconds"}
    if entry.rounds is not None and outcome.rounds:
        last = np.frombuffer(outcome.rounds, ROUND_ROW)[-1]
        own |= {name: values[name] for name in ("regret", "value") if name in values}
        own["rounds"] = int(last["round"])
    if entry.policy is None:  # the probe's diagnostics are no times, and may not vary
        own = {name.removeprefix("diagnostics."): value for name, value in own.items()}
    found = {f"{TRIAL}/{name}": value for name, value in own.items()}
    for version, measured in outcome.metrics.items():
        own = {"value": "an error" if measured.error else measured.value}
        own |= _libraries(outcome.libraries.get(version, {}))
        found |= {f"{version}/{name}": value for name, value in own.items()}
    return found


def _libraries(versions: Mapping[str, str]) -> dict[str, str]:
    return {f"library {name}": version for name, version in versions.items()}


def shortened(entry: Entry, outcome: Outcome) -> tuple[Entry, Outcome]:
    """A trial whole if it is quick. Else its first rounds, and what it had come to by then."""
    rounds = rounds_to_check(entry.setting.horizon, outcome.seconds)
    if rounds >= entry.setting.horizon or not outcome.rounds:
        return entry, outcome
    return cut_at(entry, outcome, rounds)


def cut_at(entry: Entry, outcome: Outcome, rounds: int) -> tuple[Entry, Outcome]:
    """A trial that kept its rounds, as if it had ended with the last that is within `rounds`."""
    rows = np.frombuffer(outcome.rounds, ROUND_ROW)
    kept = rows[rows["round"] <= rounds]
    values = {n: float(kept[n][-1]) for n in ("regret", "value") if np.isfinite(kept[n][-1])}
    short = outcome._replace(values=values, rounds=kept.tobytes(), metrics={})
    return replace(entry, rounds=int(kept["round"][-1]), metrics=[]), short


@dataclass(eq=False)
class Check:
    """One trial to play again."""

    entry: Entry
    seed: int
    stored: Readings = field(default_factory=dict)  # what it should give
    other_seed: int | None = None  # another that is known to play
    found: Readings = field(default_factory=dict)  # what it gave, less what varies on every play

    def contrast(self, key: str, then: Readings, now: Readings) -> str:
        """One difference in words."""
        old, new = (
            f"{value:,.10g}" if isinstance(value, int | float) else value or "empty"
            for value in (then[key], now[key])
        )
        name = key.partition("/")[2]
        if name.startswith("library "):
            return f"the {name} was {old}, and is now {new}"
        rounds = then.get(ROUNDS)
        trial = f"seed {self.seed}" + (" with random actions" if not self.entry.policy else "")
        trial += f", up to round {rounds:,.0f}," if rounds else ""
        return f"{trial} gave the {name} {old}, and played again, {new}"

    def irreproducible(self, then: Readings, now: Readings) -> Iterator[str]:
        """A sentence for each plugin that gave two results. Diagnostics may vary, as times do."""
        keys = [key for key in differences(then, now) if "/diagnostics." not in key]
        theirs = self.entry.users_plugins
        if (own := [key for key in keys if key.startswith(TRIAL)]) and theirs:
            names = (self.entry.label if p is self.entry.policy else p.code.name for p in theirs)
            yield (
                f"{' or '.join(names)} is not reproducible: {self.contrast(own[0], then, now)}. "
                "Its trials are kept, but a change in what it reads would go unseen. Draw only "
                "from the `rng` that is handed in, and keep no state between trials. "
                f"`capbench check-{theirs[0].kind.noun}` helps to find the cause."
            )
        for metric in self.entry.metrics if not own else ():
            if (key := f"{metric.version}/value") in keys:
                yield (
                    f"The metric {metric.code.name} is not reproducible: "
                    f"{self.contrast(key, then, now)}. Its values are kept."
                )


def play_once(
    checks: Sequence[Check], backend: Backend, reporter: Reporter, *, apart: bool = False
) -> list[Readings]:
    """With `apart`, each plays in a new process and after another trial, to show hidden state."""
    tasks, found = [], [Readings() for _ in checks]
    for check in checks:
        entry, process = replace(check.entry, last_detailed=limits.SEED), check.entry.process
        if apart:
            warm_up = check.seed if check.other_seed is None else check.other_seed
            entry, process = replace(entry, warm_up=warm_up), f"{process} apart"
        tasks.append(entry.task([check.seed], process=process))
    for batch in batches(backend, tasks, reporter):
        found[batch.task] = readings_of(checks[batch.task].entry, batch.outcomes[0])
    return found


def verify(checks: Sequence[Check], backend: Backend, reporter: Reporter) -> None:
    """Fill in what each check finds. One that differs from the store is played a second time.

    That tells a plugin whose input has changed from one that differs on every play.
    """
    for check, found in zip(checks, play_once(checks, backend, reporter), strict=True):
        check.found = found
    doubtful = [check for check in checks if differences(check.stored, check.found)]
    named = set()
    for check, again in zip(
        doubtful, play_once(doubtful, backend, reporter, apart=True), strict=True
    ):
        first = check.found
        if again[f"{TRIAL}/status"] in ("failed", "timeout"):
            continue
        if first[f"{TRIAL}/status"] in ("failed", "timeout"):  # perhaps its node's fault
            check.found = again
            continue
        for sentence in check.irreproducible(first, again):
            if (who := sentence.partition(" is not reproducible")[0]) not in named:
                named.add(who)
                reporter.warn(sentence)
        varying = differences(first, again)
        if any(key.startswith(TRIAL) and "/diagnostics." not in key for key in varying):
            varying = [key for key in first if "/library " not in key]
        check.found = {key: value for key, value in first.items() if key not in varying}


class NewPlugins:
    """Keeps a trial of each version that had no stored result, to play it again at the end."""

    # The checks may take this long, and this share of the trials' time.
    _SECONDS, _SHARE = 2.0, 0.05

    def __init__(self, proven: Iterable[Entry]) -> None:
        self._proven = {tuple(p.version for p in entry.users_plugins) for entry in proven}
        self._chosen: dict[tuple[str, ...], tuple[Check, float]] = {}
        self._seconds = 0.0

    def add(self, entry: Entry, outcomes: Sequence[Outcome]) -> None:
        if tuple(plugin.version for plugin in entry.users_plugins) in self._proven:
            return
        done = [outcome for outcome in outcomes if outcome.status == "ok"]
        self._seconds += sum(outcome.seconds for outcome in done)
        versions = tuple(plugin.version for plugin in entry.plugins if plugin.needs_checks)
        if done and versions and (done[-1].rounds or versions not in self._chosen):
            # The latest, since a generator that is seeded on import gives the first trial twice.
            short, outcome = shortened(entry, done[-1])
            check = Check(short, outcome.seed, readings_of(short, outcome))
            share = (short.rounds or entry.setting.horizon) / entry.setting.horizon
            self._chosen[versions] = check, done[-1].seconds * share

    def check(self, backend: Backend, reporter: Reporter) -> None:
        """Play the cheapest again, and name each that gives another result."""
        cheap, room = [], self._SECONDS + self._SHARE * self._seconds
        for check, seconds in sorted(self._chosen.values(), key=lambda pair: pair[1]):
            room -= seconds
            if room >= 0:
                cheap.append(check)
        for check, again in zip(cheap, play_once(cheap, backend, reporter), strict=True):
            for sentence in check.irreproducible(check.stored, again):
                reporter.warn(sentence)
