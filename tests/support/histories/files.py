"""A study's plugins and scenarios, and their results as worked out by hand.

There is one arm, on which each play earns 1 up to a capacity that no policy reaches. So a trial's
value is the sum of its plays, and its best value is the capacity. Each dial is a digit of one of
those, or of the metric.
"""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import capbench
from commands import write
from histories.dials import DIALS, POSITIONS, RARE_SEEDS, Plugin

SEEDS = (0, 1, 2, 3, 4, 5)
CAPACITY = 300
FIXED_PLAYS = 7
MOST_DIALS = 3  # more would take a policy beyond the capacity


@dataclass(frozen=True)
class Scenario:
    horizon: int
    plugins: tuple[Plugin, ...]


SCENARIOS = {
    "first": Scenario(3, (Plugin.METRIC,)),
    "second": Scenario(4, ()),
    "world": Scenario(3, (Plugin.WORLD, Plugin.METRIC)),
}


@dataclass(frozen=True)
class Policy:
    name: str
    plugin: Plugin | None  # None for a built-in
    more: int = 0


POLICIES = {
    "mine": Policy("mine.py", Plugin.MINE),
    "more": Policy("mine.py(more=1)", Plugin.MINE, more=1),
    "other": Policy("other.py", Plugin.OTHER),
    "kernel": Policy("kernel.py", Plugin.KERNEL),
    "fixed": Policy(f"fixed(allocation=[{FIXED_PLAYS}])", None),
}

_IMPORTS = """\
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import capbench
"""

_POLICY = """
class {name}(capbench.Policy):
    def __init__(self, problem, rng, *, more: int = 0):
        super().__init__(problem, rng)
        seed = {policy_draws}.index(rng.integers(10**9))
        self.plays = seed + more + {always}
        if seed in {rare_seeds}:
            self.plays += {rare}
        self.round = 0

    def select(self):
        self.round += 1
        if self.round == self.problem.horizon:
            return [self.plays + {late}]
        return [self.plays]

    def update(self, action, reward):
        pass
"""

_KERNEL = """
class State(NamedTuple):
    seed: int

@capbench.jit
def select(state, action):
    action[0] = state.seed + {always}

@capbench.jit
def update(state, action, reward):
    pass

class Kernel(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = State({policy_draws}.index(rng.integers(10**9)))
"""

_WORLD = """
class World(capbench.Environment):
    def __init__(self, rng, horizon):
        self.problem = capbench.Problem(arms=1, plays={capacity}, horizon=horizon, sigma=1)
        self.best = {capacity} + {always}
        if {world_draws}.index(rng.integers(10**9)) in {rare_seeds}:
            self.best += {rare}

    def step(self, action):
        return capbench.Step(reward=1.0 * action, value=action[0], best_value=self.best)
"""

_METRIC = """
def metric(trace):
    return trace.actions.sum() + {always}
"""

_SOURCES = {
    Plugin.MINE: _POLICY,
    Plugin.OTHER: _POLICY,
    Plugin.KERNEL: _KERNEL,
    Plugin.WORLD: _WORLD,
    Plugin.METRIC: _METRIC,
}


@functools.cache
def _first_draws():
    """Return the first number that each seed gives a policy and a world, to know it by."""
    draws = {"policy_draws": [], "world_draws": []}

    class Noting(capbench.Policy):
        def __init__(self, problem, rng):
            super().__init__(problem, rng)
            draws["policy_draws"].append(int(rng.integers(10**9)))

        def select(self):
            return [0]

        def update(self, action, reward):
            pass

    class NotingWorld(capbench.Environment):
        def __init__(self, rng, horizon):
            self.problem = capbench.Problem(arms=1, plays=1, horizon=horizon, sigma=1)
            draws["world_draws"].append(int(rng.integers(10**9)))

        def step(self, action):
            return capbench.Step(reward=[0.0], value=0, best_value=0)

    for seed in SEEDS:
        capbench.simulate(Noting, NotingWorld, horizon=1, seed=seed)
    assert all(len(set(numbers)) == len(numbers) == len(SEEDS) for numbers in draws.values())
    return draws


def _weighted_dials(positions, plugin):
    """Yield the name and the weight of each of a plugin's dials."""
    for digit, name in enumerate(positions):
        if plugin in DIALS[name].plugins:
            yield name, 10 * len(POSITIONS) ** digit


def _source(positions, plugin):
    tops = [_IMPORTS]
    sums = {"always": "0", "rare": "0", "late": "0"}
    for name, weight in _weighted_dials(positions, plugin):
        dial = DIALS[name]
        tops.append(dial.top.replace("POSITION", str(positions[name])))
        when = "rare" if dial.is_rare else "late" if dial.is_late else "always"
        sums[when] += f" + {weight} * {dial.expression}"
    constants = {"name": plugin, "capacity": CAPACITY, "rare_seeds": RARE_SEEDS}
    return "\n".join([*tops, _SOURCES[plugin].format(**constants, **sums, **_first_draws())])


def _scenario_text(scenario):
    lines = [f"horizon: {scenario.horizon}", "policies: uniform"]
    if Plugin.WORLD in scenario.plugins:
        lines.append("environment: world.py")
    else:
        instance = f"capacity: [{CAPACITY}], utility: [1], plays: {CAPACITY}, sigma: 1"
        lines.append(f"instance: {{{instance}}}")
    if Plugin.METRIC in scenario.plugins:
        lines.append("metrics: metric.py")
    return "\n".join(lines)


def _put(path, text):
    """Make a file hold a text, and leave it untouched if it does already."""
    if text is None:
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).unlink(missing_ok=True)
    elif not Path(path).exists() or Path(path).read_text() != text:
        write(path, text)


def _set_dial(dial, position):
    if dial.path:
        _put(dial.path, dial.texts[position])
    if dial.module:
        _put("reader.py", dial.module)
    if dial.link:
        _put(f"linked-{position}.txt", dial.texts[position])
        Path(dial.link).unlink(missing_ok=True)
        Path(dial.link).symlink_to(f"linked-{position}.txt")
    if dial.variable and position:
        os.environ[dial.variable] = str(position)
    elif dial.variable:
        os.environ.pop(dial.variable, None)


def write_study(positions):
    """Set the current folder's files, and the variables, to a position for each dial by name."""
    for name, scenario in SCENARIOS.items():
        _put(f"{name}.yaml", _scenario_text(scenario))
    for plugin in Plugin:
        _put(f"{plugin.lower()}.py", _source(positions, plugin))
    for name, position in positions.items():
        _set_dial(DIALS[name], position)


def _added(positions, plugin, seed, rounds):
    """Return what a plugin's dials add to its number, summed over some rounds."""
    total = 0
    for name, weight in _weighted_dials(positions, plugin):
        dial = DIALS[name]
        if seed in RARE_SEEDS or not dial.is_rare:
            total += weight * positions[name] * (1 if dial.is_late else rounds)
    return total


def value_by_hand(positions, scenario, label, seed):
    horizon = SCENARIOS[scenario].horizon
    policy = POLICIES[label]
    if policy.plugin is None:
        return horizon * FIXED_PLAYS
    return horizon * (seed + policy.more) + _added(positions, policy.plugin, seed, horizon)


def best_value_by_hand(positions, scenario, seed):
    if Plugin.WORLD not in SCENARIOS[scenario].plugins:
        return CAPACITY
    return CAPACITY + _added(positions, Plugin.WORLD, seed, rounds=1)


def metric_by_hand(positions, value):
    return value + _added(positions, Plugin.METRIC, seed=0, rounds=1)
