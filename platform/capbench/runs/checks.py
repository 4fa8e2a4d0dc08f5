"""Playing a trial again, to see whether users' plugins still give what they gave.

A plugin may read anything: a file, a variable, a library. We cannot see all that it reads, so we
compare its results. The same check shows whether a seed fixes a new plugin's result.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from capbench.common import limits
from capbench.execution.backend import Backend
from capbench.execution.recipe import Recipe, rounds_to_check
from capbench.execution.work import Batch, Outcome
from capbench.runs.progress import Reporter
from capbench.runs.watching import Watch
from capbench.scenario.schema import ResourceKeys
from capbench_tracking.records import Readings, differences

TRIAL = "trial"  # begins the keys of a trial's own readings; a metric's begin with its version
ROUNDS = f"{TRIAL}/rounds"  # only where it was cut short
_COLUMNS = ("regret", "convergence_time", "optimal_from", "wrong_capacities", "best_value")


def readings_of(recipe: Recipe, outcome: Outcome) -> Readings:
    """What a play of a recipe gave. If it was cut short, only its regret says anything."""
    player = recipe.policy or next(iter(recipe.setting.plugins), None)
    libraries = outcome.libraries or {}
    own: dict[str, Any] = {"status": outcome.status}
    own |= _libraries(libraries.get(player.version, {}) if player else {})
    if outcome.status == "ok" and recipe.rounds is None:
        own |= {name: getattr(outcome, name) for name in _COLUMNS}
        own |= {f"diagnostics.{name}": value for name, value in (outcome.diagnostics or {}).items()}
    elif outcome.details:
        own |= {"regret": outcome.regret, "rounds": int(outcome.details["rounds"]["round"][-1])}
    if recipe.policy is None and outcome.diagnostics:
        own |= {"best_value": outcome.best_value, **outcome.diagnostics}
    found = {f"{TRIAL}/{name}": value for name, value in own.items()}
    for version, measured in (outcome.metrics or {}).items():
        own = {"value": "an error" if measured.error else measured.value}
        own |= _libraries(libraries.get(version, {}))
        found |= {f"{version}/{name}": value for name, value in own.items()}
    return found


def _libraries(versions: Mapping[str, str]) -> dict[str, str]:
    return {f"library {name}": version for name, version in versions.items()}


def shortened(recipe: Recipe, outcome: Outcome) -> tuple[Recipe, Outcome]:
    """A trial whole if it is quick. Else its first rounds, and what it had come to by then."""
    rounds = rounds_to_check(recipe.setting.horizon, outcome.seconds or 0)
    if rounds >= recipe.setting.horizon or not outcome.details:
        return recipe, outcome
    return cut_at(recipe, outcome, rounds)


def cut_at(recipe: Recipe, outcome: Outcome, rounds: int) -> tuple[Recipe, Outcome]:
    """A trial that kept its rounds, as if it had ended with the last that is within `rounds`."""
    assert outcome.details
    table = outcome.details["rounds"]
    kept = {name: table[name][table["round"] <= rounds] for name in ("round", "regret")}
    short = outcome._replace(regret=float(kept["regret"][-1]), details={"rounds": kept}, metrics={})
    return replace(recipe, rounds=int(kept["round"][-1]), metrics=[]), short


@dataclass(eq=False)
class Check:
    """One trial to play again.

    Attributes:
        name: its policy's label, or what else is checked.
        stored: what it should give.
        other_seed: another that is known to play.
        found: what it gave, without what varies from play to play.
    """

    name: str
    recipe: Recipe
    seed: int
    resources: ResourceKeys = field(default_factory=ResourceKeys)
    stored: Readings = field(default_factory=dict)
    other_seed: int | None = None
    found: Readings = field(default_factory=dict)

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
        trial = f"seed {self.seed}" + (" with random actions" if not self.recipe.policy else "")
        trial += f", up to round {rounds:,.0f}," if rounds else ""
        return f"{trial} gave the {name} {old}, and played again, {new}"

    def irreproducible(self, then: Readings, now: Readings) -> Iterator[str]:
        """A sentence for each plugin that gave two results. Diagnostics may vary, as times do."""
        keys = [key for key in differences(then, now) if "/diagnostics." not in key]
        playing = [p for p in self.recipe.plugins if p not in self.recipe.metrics]
        theirs = [plugin for plugin in playing if plugin.needs_checks]
        if (own := [key for key in keys if key.startswith(TRIAL)]) and theirs:
            names = (self.name if p is self.recipe.policy else p.code.name for p in theirs)
            yield (
                f"{' or '.join(names)} is not reproducible: {self.contrast(own[0], then, now)}. "
                "Its trials are kept, but a change in what it reads would go unseen. Draw only "
                "from the `rng` that is handed in, and keep no state between trials. "
                f"`capbench check-{theirs[0].kind.noun}` helps to find the cause."
            )
        for metric in self.recipe.metrics if not own else ():
            if (key := f"{metric.version}/value") in keys:
                yield (
                    f"The metric {metric.code.name} is not reproducible: "
                    f"{self.contrast(key, then, now)}. Its values are kept."
                )


def play_once(
    checks: Sequence[Check], backend: Backend, reporter: Reporter, *, apart: bool = False
) -> list[Readings]:
    """With `apart`, each plays in a new process and after another trial, to show hidden state."""
    works, found = [], [Readings() for _ in checks]
    for check in checks:
        recipe = replace(check.recipe, last_detailed=limits.SEED)
        if apart:
            warm_up = check.seed if check.other_seed is None else check.other_seed
            recipe = replace(recipe, warm_up=warm_up)
        work = recipe.work([check.seed], check.resources)
        works.append(replace(work, process=f"{work.process} apart") if apart else work)
    if not works:
        return []
    watch = Watch([(check.name, check.recipe.setting.horizon) for check in checks], reporter)
    with closing(backend.run(works, watch)) as events:
        for event in events:
            if isinstance(event, Batch):
                found[event.work] = readings_of(checks[event.work].recipe, event.outcomes[0])
            else:
                reporter.warn(event)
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

    _SECONDS, _SHARE = (
        2.0,
        0.05,
    )  # the checks may take that long, and that share of the trials' time

    def __init__(self) -> None:
        self._chosen: dict[tuple[str, ...], tuple[Check, float]] = {}
        self._seconds = 0.0

    def add(
        self, name: str, recipe: Recipe, resources: ResourceKeys, outcomes: Sequence[Outcome]
    ) -> None:
        done = [outcome for outcome in outcomes if outcome.status == "ok"]
        self._seconds += sum(outcome.seconds or 0 for outcome in done)
        versions = tuple(plugin.version for plugin in recipe.plugins if plugin.needs_checks)
        if done and versions and (done[-1].details or versions not in self._chosen):
            # The latest, since a generator that is seeded on import gives the first trial twice.
            short, outcome = shortened(recipe, done[-1])
            check = Check(name, short, outcome.seed, resources, readings_of(short, outcome))
            share = (short.rounds or recipe.setting.horizon) / recipe.setting.horizon
            self._chosen[versions] = check, (outcome.seconds or 0) * share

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
