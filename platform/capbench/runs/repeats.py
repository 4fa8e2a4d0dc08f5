"""Playing one trial of each new plugin a second time, to see whether its seed fixes its result."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from operator import attrgetter

from capbench.backends.backend import Backend
from capbench.backends.work import Batch, Outcome
from capbench.runs.targets import Target

_SECONDS, _SHARE = 1.0, 0.05  # the repeats may take that long, and that share of the trials' time
_FIGURES = attrgetter("regret", "convergence_time", "optimal_from", "wrong_capacities")


def _versions(target: Target) -> tuple[str, ...]:
    return tuple(plugin.version for plugin in target.plugins)


def _names(target: Target) -> str:
    label, plugins = target.contender.label, target.plugins
    return " or ".join(label if p is target.contender.plugin else p.code.name for p in plugins)


class Repeats:
    """Keeps a trial of each version that had no stored result before."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._proven = {_versions(target) for target in targets if target.has_succeeded}
        self._chosen: dict[tuple[str, ...], tuple[Target, Outcome]] = {}
        self._seconds = 0.0

    def add(self, target: Target, outcomes: Sequence[Outcome]) -> None:
        done = [outcome for outcome in outcomes if outcome.status == "ok"]
        self._seconds += sum(outcome.seconds or 0 for outcome in done)
        if done and target.plugins and _versions(target) not in self._proven:
            # The latest, since a generator that is seeded on import gives the first trial twice.
            self._chosen[_versions(target)] = target, done[-1]._replace(details=None)

    def warnings(self, backend: Backend) -> Iterator[str]:
        """Play the cheapest again, and name each that gives another result."""
        cheap, room = [], _SECONDS + _SHARE * self._seconds
        for target, outcome in sorted(self._chosen.values(), key=lambda pair: pair[1].seconds or 0):
            room -= outcome.seconds or 0
            if room >= 0:
                cheap.append((target, outcome))
        if not cheap:
            return
        works = [replace(target.work(), seeds=[outcome.seed]) for target, outcome in cheap]
        with closing(backend.run(works)) as events:
            for batch in (event for event in events if isinstance(event, Batch)):
                (target, first), (again,) = cheap[batch.work], batch.outcomes
                if _FIGURES(again) != _FIGURES(first):
                    then = again.status if again.regret is None else f"{again.regret:,.10g}"
                    yield (
                        f"{_names(target)} is not reproducible: seed {first.seed} gave the "
                        f"regret {first.regret:,.10g}, and played again, {then}. Draw only from "
                        "the `rng` that is handed in, and keep no state between trials. "
                        f"`capbench check-{target.plugins[0].kind.noun}` helps to find the cause."
                    )
