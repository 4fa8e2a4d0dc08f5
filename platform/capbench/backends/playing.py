"""Playing a batch of seeds in this process. A trial's failure is its own."""

import errno
from bdb import BdbQuit
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from itertools import groupby
from typing import NamedTuple

from capbench.backends.recipe import FEWEST_ROUNDS, Loaded, Recipe, rounds_to_check
from capbench.backends.work import Measured, Outcome
from capbench.errors import NotApplicable
from capbench.scenario.setting import Family
from capbench.simulation.clock import CLOCK
from capbench.simulation.failures import described, storable
from capbench.simulation.legality import checked_metric
from capbench.simulation.traces import trace_of
from capbench.simulation.trial import Trial
from capbench.versioning import surroundings
from capbench.versioning.libraries import versions_of

_MOST_PROBED_ROUNDS = 5000
_BULK_TRIALS = 4000  # Fewer trials of an entry do not repay compiling the code.
_BULK_BATCH = 200  # A batch is about a second, so only quick trials come in such numbers.


def play(
    recipe: Recipe,
    data: Sequence[str],
    seeds: Sequence[int],
    budget: float,
    on_start: Callable[[str], None] = lambda metric: None,
    dead_metrics: Mapping[str, str] = {},
) -> Generator[list[Outcome], None, None]:
    """Play seeds in order, and stop early once they have taken `budget` seconds.

    Args:
        data: the folder of each plugin's files.
        on_start: hears when a user's metric begins, by its version, and with "" when trials do.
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
            yield [Outcome(seed, "failed", error=text) for seed in seeds]
            return
        theirs = tuple(plugin.code for plugin in recipe.plugins if not plugin.code.built_in)
        next_trial = stack.enter_context(surroundings.own(theirs)) if theirs else nullcontext
        known = {} if theirs else _in_bulk(recipe, loaded, seeds)
        libraries = {
            p.version: versions_of(p.code.libraries) for p in recipe.plugins if p.code.libraries
        }
        metrics = _Metrics(
            {p.version for p in recipe.metrics if not p.code.built_in}, on_start, dead_metrics
        )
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
        for is_known, some in groupby(seeds, known.__contains__):
            if is_known:
                yield [*map(known.__getitem__, some)]
                continue
            for seed in some:
                try:
                    with next_trial():
                        outcome = _outcome(
                            loaded, seed, rounds, seed <= recipe.last_detailed, metrics
                        )
                except BdbQuit:
                    raise KeyboardInterrupt from None  # quitting a debugger stops the run
                yield [outcome._replace(libraries=libraries) if libraries else outcome]
                if CLOCK.now() - start > budget:
                    return


def _in_bulk(recipe: Recipe, loaded: Loaded, seeds: Sequence[int]) -> dict[int, Outcome]:
    """The outcomes that compiled code can give all at once. Each gets the mean of their times."""
    family, horizon = recipe.setting.family, loaded.horizon
    seeds = [seed for seed in seeds if seed > recipe.last_detailed]
    if recipe.trials < _BULK_TRIALS or len(seeds) < _BULK_BATCH:
        return {}
    if recipe.metrics or not isinstance(family, Family):
        return {}
    if not (family.capacity and family.utility) or family.seed is not None:
        return {}
    from capbench.simulation.bulk import run_trials

    start = CLOCK.now()
    rows = run_trials(
        loaded.make, family.instance, (family.capacity, family.utility), horizon, seeds
    )
    seconds = (CLOCK.now() - start) / len(seeds)
    return {
        seed: Outcome(
            seed,
            "ok",
            regret,
            first > 0 if bounded else None,
            last if bounded and first else None,
            missed + 1 if missed < horizon else None,
            wrong if bounded else None,
            best,
            seconds,
        )
        for seed, (regret, best, done, bounded, first, last, wrong, missed) in zip(
            seeds, rows.tolist(), strict=True
        )
        if done
    }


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
    """How a batch's metrics are measured. `theirs` are the versions of the users' own."""

    theirs: set[str]
    on_start: Callable[[str], None]
    dead: Mapping[str, str]

    def measure(self, loaded: Loaded, trial: Trial, seed: int) -> tuple[dict[str, Measured], bool]:
        """A metric that fails costs only its own value. Also says if one exhausted the process."""
        found, exhausted = {}, False
        for version, metric in loaded.metrics.items():
            if version in self.dead:
                found[version] = Measured(None, f"seed {seed}: {self.dead[version]}")
                continue
            if version in self.theirs:
                self.on_start(version)
            try:
                found[version] = Measured(checked_metric(metric(trace_of(trial))))
            except BdbQuit:
                raise
            except (Exception, SystemExit) as error:
                error.add_note(f"seed {seed}")
                found[version] = Measured(None, described(error, None))
                exhausted |= _is_exhaustion(error)
        return found, exhausted
