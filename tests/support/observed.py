"""What a user can observe of capbench, as plain data.

Run as a program on a release, in an empty folder, it prints that release's pins. It reaches inside
the package only for what has no public listing: the commands and the scenario keys.
"""

import dataclasses
import functools
import hashlib
import inspect
import json
import sys
import typing
from importlib import metadata
from pathlib import Path

import numpy as np
import typer.main

import capbench
from capbench.cli.commands import app
from capbench.scenario import schema
from capbench.scenario.catalog import bundled
from capbench.scenario.loading import Overrides, load_all
from capbench.scenario.overrides import SETTING_KEYS

SEEDS = (0, 1, 2)
HORIZON = 600
POLICIES = ["act-inf-cap", "cap-ts", "curve-ts", "etc-ucb", "fixed(allocation=[2,3,1])"]
POLICIES += ["mp-se-sa", "orch", "pc-capul", "pc-capul-old", "uniform"]
POLICIES += ["adaptive-cap-ts", "adaptive-curve-ts", "aimd", "gradient2", "restart", "vegas"]
ENVIRONMENTS = ["delayed", "random-capacity", "switching-cost"]


def _instances():
    shapes = {
        "scarce": {"capacity": [3, 5, 2], "utility": [0.9, 0.6, 0.35], "plays": 12},
        "abundant": {"capacity": [3, 5, 2], "utility": [0.9, 0.6, 0.35], "plays": 6},
        "one arm": {"capacity": [4], "utility": [0.8], "plays": 9},
    }
    curves = {"a": {1: 0.9, 4: 2.4, 9: 1.5}, "b": {2: 1.1, 6: 2.0}, "c": {1: 0.4}}
    for noise in ("gaussian", "uniform", "student-t", "bernoulli"):
        rest = {"noise": noise, "cost": 0.05, "sigma": None if noise == "bernoulli" else 0.07}
        for reward in ["per-play"] if noise == "bernoulli" else ["additive", "per-play"]:
            for name, shape in shapes.items():
                yield f"{name}, {reward}, {noise}", {**shape, **rest, "reward": reward}
        if noise != "bernoulli":
            yield f"curves, {noise}", {"curves": curves, "plays": 14, **rest}
            yield f"one curve, {noise}", {"curves": {"a": curves["a"]}, "plays": 9, **rest}
    demand, rest = {"every": 70, "plays": [12, 5, 9]}, {"cost": 0.05, "sigma": 0.07}
    changes = [{"at": 200, "arm": 1, "capacity": 0}, {"at": 400, "arm": 1, "capacity": 2}]
    yield "changes", {**shapes["scarce"], **rest, "changes": changes}
    yield "demand", {**shapes["scarce"], **rest, "changes": changes, "demand": demand}
    changes = [{"at": 200, "arm": "a", "scale": 0.4}, {"at": 400, "arm": "c", "scale": 3}]
    yield "changing curves", {"curves": curves, "plays": 14, **rest, "changes": changes}


# Each with a world that it plays.
NEW_POLICIES = {
    "priority-ucb": "priorities",
    "selfish-ucb": "players",
    "limit-ts": "queues",
    "phases(allocations={1: [9, 4], 99: [30, 8]})": "queues",
}

PRIORITIES = ["priority-ucb", "restart(policy=priority-ucb, every=100)"]
PLAYERS = ["selfish-ucb", "cap-ts", "uniform"]
LIMITERS = ["limit-ts", "uniform", "aimd", "vegas", "gradient2"]
LIMITERS += ["phases(allocations={1: [9, 4], 99: [30, 8]})"]
# The worlds with groups or queues, each with the policies that are pinned in it.
WORLDS = {
    "priorities": PRIORITIES,
    "priorities(spread=0.5, price=0.5)": PRIORITIES,
    "players": PLAYERS,
    "players(overload=nothing, sensing=true)": PLAYERS,
    "queues": LIMITERS,
    "queues(load={users: 40}, sizes=exponential)": LIMITERS,
    "queues(router=round-robin, sizes=fixed)": LIMITERS,
    "queues(router=two-choices, queue_timeout=2)": LIMITERS,
    "queues(router=peak-ewma)": LIMITERS,
}


def measured(policy, instance, horizon, seed, params=None):
    try:
        trial = capbench.simulate(policy, instance, horizon=horizon, seed=seed, params=params)
    except capbench.NotApplicable:
        return "skipped"
    columns = [trial.rounds[name] for name in ("round", "regret", "lower", "upper")]
    columns += [trial.arms[name] for name in ("best_plays", "lower", "upper", "convergence_time")]
    tables = hashlib.sha256(np.nan_to_num(np.concatenate(columns), nan=-1).tobytes()).hexdigest()
    figures = [trial.regret, trial.convergence_time, trial.optimal_from, trial.wrong_capacities]
    return [*figures, tables[:8], *([trial.value] if trial.regret is None else [])]


@functools.cache
def numbers(policy):
    """Regret, convergence time, optimal_from, wrong capacities and a hash of the two tables."""
    found = {
        name: [measured(policy, capbench.Instance(**keys), HORIZON, seed) for seed in SEEDS]
        for name, keys in _instances()
    }
    for name in ("quickstart", "llm-serving/curves"):
        setting = load_all([name], Overrides())[0].settings[0]
        found[name] = [
            measured(policy, setting.family.instance(seed), setting.horizon, seed) for seed in SEEDS
        ]
    for name in ENVIRONMENTS:
        found[name] = [measured(policy, name, 200, 0)]
    return found


def _all_measures(policy, world, seed):
    trial = capbench.simulate(policy, world, horizon=200, seed=seed, trace=True)
    measures = {name: value for name, value in trial.measures.items() if name != "seconds"}
    trace = np.asarray([trial.actions, trial.rewards], float)
    return {**measures, "trace": hashlib.sha256(trace.tobytes()).hexdigest()[:8]}


def world_numbers(world):
    """Every measure of each policy in a world, with a hash of all its actions and rewards."""
    return {
        f"{policy}, seed {seed}": _all_measures(policy, world, seed)
        for policy in WORLDS[world]
        for seed in SEEDS
    }


def trials(name):
    """Seed 0 of every entry of a bundled scenario, by setting and label."""
    (scenario,) = load_all([name], Overrides())
    return {
        f"{setting.name}: {entry.label}": measured(
            entry.code.name,
            capbench.instance_of(name, setting=setting.name),
            setting.horizon,
            0,
            entry.plugin.given,
        )
        for setting in scenario.settings
        for entry in scenario.policies
    }


def versions():
    """What the trials of bundled plugins are stored under."""
    policies = load_all(["quickstart"], Overrides(policies=[*POLICIES, *NEW_POLICIES], only=True))
    scenarios = load_all(list(bundled()), Overrides())
    found = {
        f"{scenario.name}: {entry.label}": entry.version
        for scenario in [*policies, *scenarios]
        for entry in scenario.policies
    }
    found |= {m.label: m.plugin.version for s in scenarios for m in s.metrics}
    return found | {
        f"{scenario.name}: {setting.name}": setting.id
        for scenario in scenarios
        for setting in scenario.settings
        if setting.plugins
    }


def settings():
    """Each bundled setting's id, and the plays and best value of its first instance."""
    return {
        f"{scenario.name}: {setting.name}": [setting.id, first.plays, first.best_value]
        for scenario in load_all(list(bundled()), Overrides())
        for setting in scenario.settings
        if hasattr(setting.family, "instance")  # `versions` has the others
        for first in [setting.family.instance(0)]
    }


def _signature(function):
    return [
        [name, parameter.kind.name, "required" if default is parameter.empty else repr(default)]
        for name, parameter in inspect.signature(function).parameters.items()
        for default in [parameter.default]
        if not name.startswith("_")
    ]


def signatures():
    """The parameters of all that is public and can be called; None for any other public name."""
    things = {name: getattr(capbench, name) for name in capbench.__all__}
    for owner, module in list(things.items()):
        if inspect.ismodule(module):
            things |= {f"{owner}.{name}": getattr(module, name) for name in module.__all__}
    problem = capbench.Problem(arms=1, plays=9, horizon=9, sigma=1, scarce=True)
    for name in POLICIES:
        name = name.partition("(")[0]
        params = {"allocation": [1]} if name == "fixed" else {}
        policy = type(capbench.make_policy(name, problem, params=params))
        things[f"{name} is {policy.__module__}:{policy.__name__}"] = policy.__init__
    for group in ("capbench.policies", "capbench.environments", "capbench.metrics"):
        for point in metadata.entry_points(group=group):
            if point.dist.name == "capbench":
                found = point.load()
                is_class = isinstance(found, type)
                things[f"{point.name} in {group}"] = found.__init__ if is_class else found
    for owner, cls in list(things.items()):
        if isinstance(cls, type) and issubclass(cls, Exception):
            things[owner] = None
            things |= {f"{owner} is a {base.__name__}": None for base in cls.__mro__[1:]}
        elif isinstance(cls, type):
            fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
            for name in {*dir(cls), *(field.name for field in fields)}:
                if not name.startswith("_"):
                    things[f"{owner}.{name}"] = getattr(cls, name, None)
    things["Trial"] = things["Results"] = None  # only capbench makes these
    return {name: _signature(t) if callable(t) else None for name, t in sorted(things.items())}


def _choices(hint):
    if typing.get_origin(hint) is typing.Literal:
        return list(typing.get_args(hint))
    return [choice for part in typing.get_args(hint) for choice in _choices(part)]


def commands(command=None, name="capbench"):
    """For each command, its flags and arguments, with what each takes."""
    command = command or typer.main.get_command(app)
    found = {name: {}}
    for place, parameter in enumerate(command.params):
        words = [*parameter.opts, *parameter.secondary_opts]
        for word in words if words[0].startswith("-") else [f"argument {place + 1}"]:
            found[name][word] = {
                "required": parameter.required,
                "default": str(parameter.default),
                "takes a value": not getattr(parameter, "is_flag", False),
                "repeats": parameter.multiple or parameter.nargs == -1,
                "choices": _choices(typing.get_type_hints(command.callback)[parameter.name]),
            }
    for word in command.list_commands(None) if hasattr(command, "commands") else ():
        found |= commands(command.get_command(None, word), f"{name} {word}")
    return found


def keys():
    """The keys of a scenario at each level."""
    levels = {
        "top": schema.ScenarioKeys,
        "instance": schema.InstanceKeys,
        "policy": schema.PolicyKeys,
        "resources": schema.ResourceKeys,
        "metric": schema.MetricKeys,
    }
    found = {level: list(model.model_fields) for level, model in levels.items()}
    return {**found, "sweep": list(SETTING_KEYS)}


def columns():
    """The columns of every table, from a run in the current folder."""
    Path("pinned.py").write_text(
        "import capbench\n"
        "class Pinned(capbench.Policy):\n"
        "    def select(self): return [1] * self.problem.arms\n"
        "    def update(self, action, reward): pass\n"
        "    def diagnostics(self): return {'d': 1}\n"
    )
    results = capbench.run(
        "paper/cost",
        policies=["pc-capul", "pinned.py"],
        only=True,
        seeds=3,
        backend="local",
        trial_runs=False,
        set={"metrics": ["overload", "moves"]},
    )
    instance = capbench.Instance(capacity=[1], utility=[1], plays=1, sigma=1)
    trial = capbench.simulate("uniform", instance, horizon=1)
    tables = {
        "trials": results.trials,
        "rounds": results.rounds,
        "arms": results.arms,
        "leaderboard": results.leaderboard(),
        "overall": results.overall(),
        "compare": results.compare("pc-capul", "Pinned"),
        "Trial.rounds": trial.rounds,
        "Trial.arms": trial.arms,
        "by a metric": capbench.load(metric="moves").leaderboard(),
        "timeline": results.replay("pc-capul", seed=0, setting="cost=0.1").timeline,
    }
    return {name: list(table) for name, table in tables.items()}


def _lines(value, depth):
    """JSON with one pin a line."""
    if not depth or not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    pins = (f"{json.dumps(key)}: {_lines(item, depth - 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(pins) + "\n}"


if __name__ == "__main__":
    parts = (settings, versions, signatures, commands, keys, columns)
    pins = {part.__name__: part() for part in parts}
    pins["trials"] = {name: trials(name) for name in bundled()}
    pins["numbers"] = {policy: numbers(policy) for policy in POLICIES}
    pins["worlds"] = {world: world_numbers(world) for world in WORLDS}
    sys.stdout.write(_lines(pins, 3) + "\n")
