"""Playing a batch of seeds in this process. A trial's failure is its own."""

import errno
from bdb import BdbQuit
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from capbench.compiling.clock import CLOCK
from capbench.contracts.legality import checked_metric
from capbench.errors import NotApplicable
from capbench.execution.recipe import FEWEST_ROUNDS, Loaded, Recipe, rounds_to_check
from capbench.execution.work import MetricValue, Outcome
from capbench.plugins.versions import surroundings
from capbench.plugins.versions.libraries import versions_of
from capbench.simulation.failures import described, storable
from capbench.simulation.tracing import trace_of
from capbench.simulation.trial import Trial

_MOST_PROBED_ROUNDS = 5000


def play(
    recipe: Recipe,
    data: Sequence[str],
    seeds: Sequence[int],
    budget: float,
    on_start: Callable[[str], None] = lambda metric: None,
    dead_metrics: Mapping[str, str] = {},
) -> Generator[Outcome, None, None]:
    """Play seeds in order, and stop early once they have taken `budget` seconds.

    Args:
        data: the folder of each plugin's files.
        on_start: hears when a metric begins, by its version, and with "" when trials do.
        dead_metrics: by version, the error of each that has killed a process, and is left out.
    """
    with ExitStack() as stack:
        try:
            loaded = stack.enter_context(recipe.loaded(data))
        except (Exception, SystemExit) as error:
            error.add_note("loading its code")
            text = described(error, None)
            if isinstance(error, ImportError):
                text += (
                    "\nA cluster's nodes need the libraries that it imports: see `submit --pip`."
                )
            yield from (Outcome(seed, "failed", error=text) for seed in seeds)
            return
        next_trial = stack.enter_context(surroundings.own(recipe.process))
        imported = {p.version: [n for c in p.codes for n in c.libraries] for p in recipe.plugins}
        libraries = {version: versions_of(names) for version, names in imported.items() if names}
        metrics = _Metrics(on_start, dead_metrics)
        on_start("")
        rounds = recipe.rounds
        if rounds == 0:
            with next_trial():
                rounds = _rounds_in_time(loaded, seeds[0])
        if recipe.warm_up is not None:
            with next_trial():
                _outcome(loaded, recipe.warm_up, rounds, False, metrics)
            on_start("")  # the time limit is for each trial
        start = CLOCK.now()
        for seed in seeds:
            try:
                with next_trial():
                    outcome = _outcome(loaded, seed, rounds, seed <= recipe.last_detailed, metrics)
            except BdbQuit:
                raise KeyboardInterrupt from None  # quitting a debugger stops the run
            yield outcome._replace(libraries=libraries) if libraries else outcome
            if CLOCK.now() - start > budget:
                return


def _rounds_in_time(loaded: Loaded, seed: int) -> int:
    """How many rounds a check has time for, judged by the first few."""
    seconds = _outcome(loaded, seed, FEWEST_ROUNDS, False, None).seconds or 0
    return min(rounds_to_check(FEWEST_ROUNDS, seconds), _MOST_PROBED_ROUNDS)


def _outcome(
    loaded: Loaded, seed: int, rounds: int | None, detailed: bool, metrics: "_Metrics | None"
) -> Outcome:
    start = CLOCK.now()
    try:
        trial = loaded.trial(seed, rounds)
    except NotApplicable as reason:
        return Outcome(seed, "skipped", error=storable(str(reason).strip() or "not applicable"))
    except BdbQuit:
        raise
    except (Exception, SystemExit) as error:
        text = described(error, loaded.policy)
        return Outcome(
            seed, "failed", seconds=CLOCK.now() - start, error=text, exhausted=_is_exhaustion(error)
        )
    measured, exhausted = metrics.measure(loaded, trial, seed) if metrics else ({}, False)
    return Outcome(
        seed=seed,
        status="ok",
        metrics=measured,
        exhausted=exhausted,
        details={"rounds": trial.rounds, "arms": trial.arms} if detailed else None,
        **{name: value for name, value in vars(trial).items() if name in Outcome._fields},
    )


def _is_exhaustion(error: BaseException) -> bool:
    """Whether the process has run out of something that earlier trials may have leaked."""
    code = getattr(error, "errno", None)
    return isinstance(error, MemoryError) or code in (errno.ENOMEM, errno.EMFILE)


class _Metrics(NamedTuple):
    """How a batch's metrics are measured."""

    on_start: Callable[[str], None]
    dead: Mapping[str, str]

    def measure(
        self, loaded: Loaded, trial: Trial, seed: int
    ) -> tuple[dict[str, MetricValue], bool]:
        """A metric that fails costs only its own value. Also says if one exhausted the process."""
        found, exhausted = {}, False
        for version, metric in loaded.metrics.items():
            if version in self.dead:
                found[version] = MetricValue(None, f"seed {seed}: {self.dead[version]}")
                continue
            self.on_start(version)
            try:
                found[version] = MetricValue(
                    checked_metric(
                        metric(trace_of(trial, with_rounds=version in loaded.with_rounds))
                    )
                )
            except BdbQuit:
                raise
            except (Exception, SystemExit) as error:
                error.add_note(f"seed {seed}")
                found[version] = MetricValue(None, described(error, None))
                exhausted |= _is_exhaustion(error)
        return found, exhausted
