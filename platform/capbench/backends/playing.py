"""Playing a batch of seeds in this process. A trial's failure is its own."""

from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from capbench.backends.recipe import Recipe
from capbench.backends.work import Outcome
from capbench.errors import NotApplicable
from capbench.model.policy import Policy
from capbench.simulation.clock import CLOCK
from capbench.simulation.failures import described, storable
from capbench.simulation.simulator import Maker, run_trial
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
            policy, make = stack.enter_context(recipe.policy.loaded(data[0]))
        except (Exception, SystemExit) as error:
            error.add_note("loading the policy")
            hint = "\nA cluster's nodes need the libraries that it imports: see `submit --pip`."
            text = described(error, None) + hint * isinstance(error, ImportError)
            yield from (Outcome(seed, "failed", error=text) for seed in seeds)
            return
        recipe.setting.family.instance(seeds[0]).best_value  # noqa: B018 (solved off the clock)
        on_loaded()
        start, before = CLOCK.now(), surroundings.current()
        for seed in seeds:
            try:
                outcome = _outcome(recipe, policy, make, seed)
            finally:
                if not recipe.policy.code.built_in:
                    surroundings.restore(before)
            yield outcome
            if CLOCK.now() - start > budget:
                return


def _outcome(recipe: Recipe, policy: type[Policy], make: Maker, seed: int) -> Outcome:
    setting = recipe.setting
    instance = setting.family.instance(seed)
    start = CLOCK.now()
    try:
        trial = run_trial(make, instance, setting.horizon, seed)
    except NotApplicable as reason:
        return Outcome(seed, "skipped", error=storable(str(reason).strip() or "not applicable"))
    except BdbQuit:
        raise KeyboardInterrupt from None  # quitting a debugger stops the run
    except (Exception, SystemExit) as error:
        return Outcome(seed, "failed", seconds=CLOCK.now() - start, error=described(error, policy))
    return Outcome(
        seed=seed,
        status="ok",
        best_value=instance.best_value,
        details={"rounds": trial.rounds, "arms": trial.arms}
        if seed <= recipe.last_detailed
        else None,
        **{name: value for name, value in vars(trial).items() if name in Outcome._fields},
    )
