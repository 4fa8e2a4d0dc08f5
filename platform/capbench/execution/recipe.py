"""All that a process needs to play an entry's trials."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from capbench.execution.work import Needs, Work
from capbench.metrics.trace import Trace
from capbench.plugins.configured import Plugin
from capbench.scenario.schema import ResourceKeys
from capbench.scenario.setting import Setting
from capbench.simulation.probe import Probe
from capbench.simulation.simulator import Maker, Worlds, run_trial, worlds_of
from capbench.simulation.trial import Trial

_CHECK_SECONDS, FEWEST_ROUNDS = 1.0, 16


def rounds_to_check(rounds: int, seconds: float) -> int:
    """How many rounds a check may play of a trial that took `seconds` for `rounds`."""
    return max(FEWEST_ROUNDS, int(rounds * _CHECK_SECONDS / max(seconds, 1e-9)))


class Loaded(NamedTuple):
    """A recipe's plugins in this process. `metrics` are by version."""

    policy: Any
    make: Maker
    worlds: Worlds
    metrics: dict[str, Callable[[Trace], Any]]
    horizon: int
    with_rounds: set[str]  # the metrics that need every round

    def trial(self, seed: int, rounds: int | None = None) -> Trial:
        return run_trial(
            self.make, self.worlds, self.horizon, seed, trace=bool(self.with_rounds), rounds=rounds
        )


@dataclass(frozen=True)
class Recipe:
    """Everything a worker needs to play one entry.

    Attributes:
        policy: None stands for the `Probe`.
        last_detailed: seeds up to this keep their rounds and arms.
        rounds: play only this many; with 0, as many as a check has time for.
        warm_up: a seed to play first, whose result is thrown away.
    """

    policy: Plugin | None
    setting: Setting
    metrics: Sequence[Plugin]
    last_detailed: int
    rounds: int | None = None
    warm_up: int | None = None

    @property
    def plugins(self) -> list[Plugin]:
        return [*filter(None, [self.policy]), *self.setting.plugins, *self.metrics]

    @property
    def process(self) -> str:
        """The same for recipes that load the same code, and so may share a process."""
        codes = (code for plugin in self.plugins for code in plugin.codes)
        return repr([(c.digest, c.reference) for c in codes if c.snapshot.sources or c.pickled])

    def bare(self) -> "Recipe":
        """Without the content of its plugins' files, which travels apart so as to travel once."""
        setting, metrics = self.setting, [metric.bare() for metric in self.metrics]
        if isinstance(setting.family, Plugin):
            setting = replace(setting, family=setting.family.bare())
        return replace(
            self, policy=self.policy and self.policy.bare(), setting=setting, metrics=metrics
        )

    def work(self, seeds: Sequence[int], resources: ResourceKeys) -> Work:
        return Work(
            recipe=pickle.dumps(self.bare()),
            data=[plugin.data.archive for plugin in self.plugins],
            process=self.process,
            seeds=seeds,
            needs=Needs(resources.cpus, resources.gpus, resources.memory),
            version=self.policy.version if self.policy else "",
            has_succeeded=False,
        )

    @contextmanager
    def loaded(self, data: Sequence[str]) -> Iterator[Loaded]:
        """`data` has the folder of each plugin's files."""
        family, horizon = self.setting.family, self.setting.horizon
        with ExitStack() as stack:
            pairs = zip(self.plugins, data, strict=True)
            rest = [stack.enter_context(plugin.loaded(files)) for plugin, files in pairs]
            policy, make = rest.pop(0) if self.policy else (Probe, Probe)
            if isinstance(family, Plugin):
                worlds = worlds_of(*rest.pop(0), horizon)
            else:
                worlds = family.instance
                family.instance(0).best_value  # noqa: B018 (curves are solved off the clock)
            metrics = {m.version: call for m, (_, call) in zip(self.metrics, rest, strict=True)}
            with_rounds = {metric.version for metric in self.metrics if metric.needs_rounds}
            yield Loaded(policy, make, worlds, metrics, horizon, with_rounds)
