"""Playing a batch of seeds in this process. A trial's failure is its own."""

import errno
from bdb import BdbQuit
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from capbench.compiling import global_generators
from capbench.compiling.clock import CLOCK
from capbench.errors import NotApplicable
from capbench.execution.archives import unpack
from capbench.execution.entry import FEWEST_ROUNDS, Entry, rounds_to_check
from capbench.execution.tasks import MetricValue, Outcome
from capbench.metrics.trace import Trace
from capbench.plugins.configured import Plugin
from capbench.plugins.versions import surroundings
from capbench.plugins.versions.libraries import versions_of
from capbench.simulation.checking import checked_metric
from capbench.simulation.failures import described, storable
from capbench.simulation.players import Maker
from capbench.simulation.probe import Probe
from capbench.simulation.simulator import Worlds, run_trial, worlds_of
from capbench.simulation.tracing import trace_of
from capbench.simulation.trial import Trial, tables_of

_MOST_PROBED_ROUNDS = 5000
_IMPORTS = "\nA cluster's nodes need the libraries that it imports: see `submit --pip`."


class Loaded(NamedTuple):
    """An entry's plugins in this process."""

    policy: Any
    make: Maker
    worlds: Worlds
    horizon: int
    metrics: dict[str, Callable[[Trace], Any]]  # by version
    with_rounds: set[str]  # the metrics that need every round

    def trial(self, seed: int, rounds: int | None = None) -> Trial:
        trace = bool(self.with_rounds)
        return run_trial(self.make, self.worlds, self.horizon, seed, trace=trace, rounds=rounds)

    def measure(self, metric: str, trial: Trial, seed: int) -> float | None:
        global_generators.seed_all(seed, "metric")  # whatever other metrics have drawn
        trace = trace_of(trial, with_rounds=metric in self.with_rounds)
        return checked_metric(self.metrics[metric](trace))


@contextmanager
def loading(entry: Entry, folders: Sequence[str] = ()) -> Iterator[Loaded]:
    """Load an entry's plugins. `folders` has each plugin's files, if they have travelled apart."""
    family, horizon = entry.setting.family, entry.setting.horizon
    folders = folders or [unpack(plugin.data.archive) for plugin in entry.plugins]
    with ExitStack() as stack:
        pairs = zip(entry.plugins, folders, strict=True)
        rest = [stack.enter_context(plugin.loaded(files)) for plugin, files in pairs]
        policy, make = rest.pop(0) if entry.policy else (Probe, Probe)
        if isinstance(family, Plugin):
            worlds = worlds_of(*rest.pop(0), horizon)
        else:
            worlds = family.instance
            if family.shared["curves"]:
                family.instance(0).best_value  # noqa: B018 (they are solved off the clock)
        metrics = {m.version: call for m, (_, call) in zip(entry.metrics, rest, strict=True)}
        with_rounds = {metric.version for metric in entry.metrics if metric.needs_rounds}
        yield Loaded(policy, make, worlds, horizon, metrics, with_rounds)


def play(
    entry: Entry,
    folders: Sequence[str],
    seeds: Sequence[int],
    budget: float,
    on_start: Callable[[str], None] = lambda metric: None,
    dead_metrics: Mapping[str, str] = {},
) -> Generator[Outcome, None, None]:
    """Play seeds in order, and stop early once they have taken `budget` seconds.

    Args:
        folders: each plugin's files.
        on_start: hears when a metric begins, by its version, and with "" when trials do.
        dead_metrics: by version, the error of each that has killed a process, and is left out.
    """
    with ExitStack() as stack:
        try:
            loaded = stack.enter_context(loading(entry, folders))
        except (Exception, SystemExit) as error:
            error.add_note("loading its code")
            text = described(error, None) + (_IMPORTS if isinstance(error, ImportError) else "")
            yield from (Outcome(seed, "failed", error=text) for seed in seeds)
            return
        next_trial = stack.enter_context(surroundings.own(entry.process))
        imported = {p.version: [n for c in p.codes for n in c.libraries] for p in entry.plugins}
        libraries = {version: versions_of(names) for version, names in imported.items() if names}

        def measured(trial: Trial, seed: int, metric: str) -> tuple[MetricValue, bool]:
            """One that fails costs only its own value. Also says if it exhausted the process."""
            if metric in dead_metrics:
                return MetricValue(None, f"seed {seed}: {dead_metrics[metric]}"), False
            on_start(metric)
            try:
                return MetricValue(loaded.measure(metric, trial, seed)), False
            except (Exception, SystemExit) as error:
                error.add_note(f"seed {seed}")
                return MetricValue(None, _described(error, None)), _is_exhaustion(error)

        def outcome_of(seed: int, rounds: int | None, metrics: Iterable[str]) -> Outcome:
            start = CLOCK.now()
            with next_trial():
                try:
                    trial = loaded.trial(seed, rounds)
                except NotApplicable as reason:
                    text = storable(str(reason).strip() or "not applicable")
                    return Outcome(seed, "skipped", error=text)
                except (Exception, SystemExit) as error:
                    text, took = _described(error, loaded.policy), {"seconds": CLOCK.now() - start}
                    return Outcome(seed, "failed", took, text, exhausted=_is_exhaustion(error))
                found = {metric: measured(trial, seed, metric) for metric in metrics}
            values = trial.measures | {f"diagnostics.{k}": v for k, v in trial.diagnostics.items()}
            tables = tables_of(trial) if seed <= entry.last_detailed else (b"", b"")
            by_metric = {metric: value for metric, (value, _) in found.items()}
            is_spent = any(exhausted for _, exhausted in found.values())
            return Outcome(seed, "ok", values, None, *tables, by_metric, exhausted=is_spent)

        on_start("")
        rounds = entry.rounds
        if rounds == 0:  # the first few show how many a check has time for
            seconds = outcome_of(seeds[0], FEWEST_ROUNDS, ()).seconds
            rounds = min(rounds_to_check(FEWEST_ROUNDS, seconds), _MOST_PROBED_ROUNDS)
        if entry.warm_up is not None:
            outcome_of(entry.warm_up, rounds, loaded.metrics)
            on_start("")  # the time limit is for each trial
        start = CLOCK.now()
        for seed in seeds:
            yield outcome_of(seed, rounds, loaded.metrics)._replace(libraries=libraries)
            if CLOCK.now() - start > budget:
                return


def _described(error: BaseException, policy: Any) -> str:
    if isinstance(error, BdbQuit):
        raise KeyboardInterrupt from None  # quitting a debugger stops the run
    return described(error, policy)


def _is_exhaustion(error: BaseException) -> bool:
    """Whether the process has run out of something that earlier trials may have leaked."""
    code = getattr(error, "errno", None)
    return isinstance(error, MemoryError) or code in (errno.ENOMEM, errno.EMFILE)
