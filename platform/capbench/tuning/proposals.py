"""Which parameters to try next, by Optuna's TPE. The same scores always give the same ones."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from capbench.model.draws import Draw

with warnings.catch_warnings(
    action="ignore"
):  # in a notebook it asks for widgets, which we do not use
    import optuna

# Candidates that are asked for at once. It is fixed, so that no winner depends on the back end.
GENERATION = 8


def _suggested(trial: optuna.Trial, name: str, draw: Draw) -> Any:
    if draw.kind == "choice":
        return draw.values[trial.suggest_categorical(name, range(len(draw.values)))]
    low, high = draw.values
    if draw.kind == "integers":
        return trial.suggest_int(name, low, high)
    value = trial.suggest_float(name, low, high, log=draw.kind == "loguniform")
    # Few digits read well, and are the same on every processor.
    digits = 3 if high - low > 0.1 * max(abs(low), abs(high)) else 8
    return min(max(float(f"{value:.{digits}g}"), low), high)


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
    @_quietly()
    def __init__(self, ranges: Mapping[str, Draw]) -> None:
        sampler = optuna.samplers.TPESampler(
            seed=0, n_startup_trials=GENERATION, multivariate=True, constant_liar=True
        )
        self._ranges, self._study = ranges, optuna.create_study(sampler=sampler)
        self._asked: list[optuna.Trial] = []

    @_quietly()
    def ask(self) -> dict[str, Any]:
        self._asked.append(trial := self._study.ask())
        return {name: _suggested(trial, name, draw) for name, draw in self._ranges.items()}

    @_quietly()
    def tell(self, score: float) -> None:
        """The score of the earliest that has none yet. Less is better."""
        self._study.tell(self._asked.pop(0), score)
