"""Playing a batch of seeds in this process. A trial's failure is its own."""

from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext

from capbench.backends.recipe import Loaded, Recipe
from capbench.backends.work import Measured, Outcome
from capbench.errors import NotApplicable
from capbench.simulation.clock import CLOCK
from capbench.simulation.failures import described, storable
from capbench.simulation.legality import checked_metric
from capbench.simulation.trial import Trial, trace_of
from capbench.versioning import surroundings


def play(
    recipe: Recipe,
    data: Sequence[str],
    seeds: Sequence[int],
    budget: float,
    on_loaded: Callable[[], None] = lambda: None,
) -> Iterator[Outcome]:
    """Play seeds in order, and stop early once they have taken `budget` seconds.

    `data` has the folder of each plugin's files.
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
        theirs = tuple(plugin.code for plugin in recipe.plugins if not plugin.code.built_in)
        next_trial = stack.enter_context(surroundings.own(theirs)) if theirs else nullcontext
        on_loaded()
        start = CLOCK.now()
        for seed in seeds:
            try:
                with next_trial():
                    outcome = _outcome(loaded, seed, seed <= recipe.last_detailed)
            except BdbQuit:
                raise KeyboardInterrupt from None  # quitting a debugger stops the run
            yield outcome
            if CLOCK.now() - start > budget:
                return


def _outcome(loaded: Loaded, seed: int, detailed: bool) -> Outcome:
    start = CLOCK.now()
    try:
        trial = loaded.trial(seed)
    except NotApplicable as reason:
        return Outcome(seed, "skipped", error=storable(str(reason).strip() or "not applicable"))
    except BdbQuit:
        raise
    except (Exception, SystemExit) as error:
        text = described(error, loaded.policy)
        return Outcome(seed, "failed", seconds=CLOCK.now() - start, error=text)
    return Outcome(
        seed=seed,
        status="ok",
        metrics={version: _measured(loaded, version, trial, seed) for version in loaded.metrics},
        details={"rounds": trial.rounds, "arms": trial.arms} if detailed else None,
        **{name: value for name, value in vars(trial).items() if name in Outcome._fields},
    )


def _measured(loaded: Loaded, version: str, trial: Trial, seed: int) -> Measured:
    """A metric that fails costs only its own value."""
    try:
        return Measured(checked_metric(loaded.metrics[version](trace_of(trial))))
    except BdbQuit:
        raise
    except (Exception, SystemExit) as error:
        error.add_note(f"seed {seed}")
        return Measured(None, described(error, None))
