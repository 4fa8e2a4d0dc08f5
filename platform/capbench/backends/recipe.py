"""All that a process needs to play an entry's trials."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from capbench.backends.work import Needs, Work
from capbench.model.trace import Trace
from capbench.plugins.configured import Plugin
from capbench.scenario.schema import ResourceKeys
from capbench.scenario.setting import Setting
from capbench.simulation.bandit import Keep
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
    keep: Keep

    def trial(self, seed: int, rounds: int | None = None) -> Trial:
        return run_trial(self.make, self.worlds, self.horizon, seed, self.keep, rounds=rounds)


@dataclass(frozen=True)
class Recipe:
    """Everything a worker needs to play one entry.

    Attributes:
        policy: None stands for the `Probe`.
        last_detailed: seeds up to this keep their rounds and arms.
        trials: how many are to run, in all batches.
        rounds: play only this many; with 0, as many as a check has time for.
        warm_up: a seed to play first, whose result is thrown away.
    """

    policy: Plugin | None
    setting: Setting
    metrics: Sequence[Plugin]
    last_detailed: int
    trials: int = 0
    rounds: int | None = None
    warm_up: int | None = None

    @property
    def plugins(self) -> list[Plugin]:
        return [*filter(None, [self.policy]), *self.setting.plugins, *self.metrics]

    def bare(self) -> "Recipe":
        """Without the content of its plugins' files, which travels apart so as to travel once."""
        setting, metrics = self.setting, [metric.bare() for metric in self.metrics]
        if isinstance(setting.family, Plugin):
            setting = replace(setting, family=setting.family.bare())
        return replace(
            self, policy=self.policy and self.policy.bare(), setting=setting, metrics=metrics
        )

    def work(self, seeds: Sequence[int], resources: ResourceKeys) -> Work:
        theirs = [plugin.code for plugin in self.plugins if not plugin.code.built_in]
        return Work(
            recipe=pickle.dumps(replace(self.bare(), trials=len(seeds))),
            data=[plugin.data.archive for plugin in self.plugins],
            process=repr([(code.digest, code.reference) for code in theirs]),
            seeds=seeds,
            needs=Needs(resources.cpus, resources.gpus, resources.memory),
            version=self.policy.version if self.policy else "",
            built_in=not theirs and not self.setting.plugins,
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
            keep = Keep.TOTALS if self.metrics else Keep.NOTHING
            if not all(metric.code.built_in for metric in self.metrics):
                keep = Keep.ROUNDS
            yield Loaded(policy, make, worlds, metrics, horizon, keep)
