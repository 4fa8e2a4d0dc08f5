"""Which parameters to try next, by Optuna's TPE. The same scores always give the same ones."""

import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from capbench.worlds.draws import Draw, DrawKind

with warnings.catch_warnings(
    action="ignore"
):  # in a notebook it asks for widgets, which we do not use
    import optuna

# Candidates that are asked for at once. It is fixed, so that no winner depends on the back end.
GENERATION = 8
_TRIES = 10  # of the sampler to find a new candidate, before one is taken at random


def _is_whole(draw: Draw) -> bool:
    return isinstance(draw.values[0], int)


def _suggested(trial: optuna.Trial, name: str, draw: Draw) -> Any:
    """A value, or for a choice its place."""
    if draw.kind is DrawKind.CHOICE:
        return trial.suggest_categorical(name, range(len(draw.values)))
    low, high = draw.values
    if _is_whole(draw):
        return trial.suggest_int(name, low, high, log=draw.kind is DrawKind.LOGUNIFORM)
    value = trial.suggest_float(name, low, high, log=draw.kind is DrawKind.LOGUNIFORM)
    # Few digits read well, and are the same on every processor.
    digits = 3 if high - low > 0.1 * max(abs(low), abs(high)) else 8
    return min(max(float(f"{value:.{digits}g}"), low), high)


def _grid(draw: Draw, count: int) -> Sequence[Any]:
    """All its values as `_suggested` gives them, or at least `count` that are spread over it."""
    if draw.kind is DrawKind.CHOICE:
        return range(len(draw.values))
    low, high = draw.values
    if _is_whole(draw):
        return range(low, high + 1, max(1, (high - low) // count))
    return sorted(set(np.linspace(low, high, count).tolist()))


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class Proposals:
    """No set of parameters is proposed twice."""

    @_quietly()
    def __init__(self, ranges: Mapping[str, Draw]) -> None:
        sampler = optuna.samplers.TPESampler(
            seed=0, n_startup_trials=GENERATION, multivariate=True, constant_liar=True
        )
        self._ranges, self._study = ranges, optuna.create_study(sampler=sampler)
        self._asked: list[optuna.Trial] = []
        self._seen: set[tuple[Any, ...]] = set()
        self._rng = np.random.default_rng(0)

    def _suggest(self) -> tuple[optuna.Trial, tuple[Any, ...]]:
        trial = self._study.ask()
        return trial, tuple(_suggested(trial, name, draw) for name, draw in self._ranges.items())

    def _try(self) -> tuple[Any, ...] | None:
        trial, point = self._suggest()
        if point in self._seen:
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which TPE ignores
            return None
        self._seen.add(point)
        self._asked.append(trial)
        return point

    def _untried(self) -> tuple[Any, ...] | None:
        """Any point that is left. Among more points than were tried, there must be one."""
        enough = len(self._seen) + 1
        axes = [
            self._rng.permutation(_grid(draw, enough)).tolist() for draw in self._ranges.values()
        ]
        return next((point for point in itertools.product(*axes) if point not in self._seen), None)

    @_quietly()
    def ask(self) -> dict[str, Any] | None:
        """The next parameters, or None if all have been proposed."""
        point = next(filter(None, (self._try() for _ in range(_TRIES))), None)
        if point is None:
            if (point := self._untried()) is None:
                return None
            self._study.enqueue_trial(dict(zip(self._ranges, point, strict=True)))
            self._seen.add(point)
            self._asked.append(self._suggest()[0])
        pairs = zip(self._ranges.items(), point, strict=True)
        return {n: draw.values[v] if draw.kind is DrawKind.CHOICE else v for (n, draw), v in pairs}

    @_quietly()
    def tell(self, score: float) -> None:
        """The score of the earliest that has none yet. Less is better."""
        self._study.tell(self._asked.pop(0), score)
