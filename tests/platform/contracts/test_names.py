"""A plugin that uses one of capbench's names for something else, and one that uses it rightly."""

from typing import NamedTuple

import numpy as np
import pytest

import capbench
from bandits import installed, stepped
from capbench import InputError, PluginError, simulate
from commands import QUICK, plugin, scenario, write
from small_worlds import THREE_ARMS


class Tally(NamedTuple):
    rounds: np.ndarray


def subclass(base, *, in_class=None, on_object=None):
    """Return a subclass `Child` with some more attributes in its class, or on each object."""

    def __init__(self, *arguments):
        base.__init__(self, *arguments)
        for name, value in (on_object or {}).items():
            setattr(self, name, value)

    return type("Child", (base,), {"__init__": __init__, **(in_class or {})})


def regret(policy):
    return simulate(policy, THREE_ARMS, horizon=100).regret


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("state", (1, 2)),
        ("state", {"own": 1}),
        ("kernels", "rbf"),
        ("grouped", [[0, 1], [2]]),
        ("settled", [0]),
        ("settled", 0),
        ("diagnostics", {}),
        ("observe", True),
        ("capacity_bounds", (1, 9)),
    ],
)
@pytest.mark.parametrize("where", ["in_class", "on_object"])
def test_a_policys_clash_is_an_error_that_names_it(name, value, where):
    child = subclass(installed("pc-capul"), **{where: {name: value}})
    for play in (regret, capbench.check_policy):
        with pytest.raises((InputError, PluginError), match=f"Child.{name} is .* another name"):
            play(child)


@pytest.mark.parametrize("line", ["ranges = [1, 2]", "ranges = None", "is_cheap_to_make = 'no'"])
def test_a_clash_in_a_class_refuses_the_run(cli, line):
    path = plugin()
    path.write_text(f"{path.read_text()}    {line}\n")
    error = cli("run", scenario("[mine.py]"), *QUICK, status=2).err
    assert f"Mine.{line.split()[0]} is" in error


def test_a_metrics_clash_refuses_the_run(cli):
    write("m.py", "def m(trace):\n    return 0\nm.needs_rounds = 100")
    error = cli("run", scenario(more="metrics: [m.py]"), *QUICK, status=2).err
    assert "m.needs_rounds is 100" in error


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("state", "busy"),
        ("kernels", 3),
        ("step", 0),
        ("info", {"text": 1}),
        ("first_info", {"price": 1}),
        ("utility", max),
        ("best_action", "left"),
    ],
)
def test_a_worlds_clash_is_an_error_that_names_it(name, value):
    child = subclass(installed("players", "environments"), on_object={name: value})
    with pytest.raises(PluginError, match=f"Child.{name} is .* another name"):
        simulate("uniform", child, horizon=3)


def test_names_that_its_base_class_lacks_are_a_plugins_own():
    usual_regret = regret(str(plugin()))
    with_names = plugin(init="self.state = 'a'\nself.kernels = 2\nself.ranges = 3")
    assert regret(str(with_names)) == usual_regret


def test_private_names_are_a_plugins_own():
    private = dict.fromkeys(["_planned", "_stepping", "_is_final", "_kernel_state", "_parts"], 1)
    child = subclass(stepped("pc-capul"), on_object=private)
    assert regret(child) == regret("pc-capul")


@pytest.mark.slow
def test_a_tuple_that_inherited_kernels_cannot_use_is_an_error():
    child = subclass(installed("pc-capul"), on_object={"state": Tally(np.zeros(1))})
    with pytest.raises(PluginError, match=r"Child replaces self\.state by a Tally.* another name"):
        regret(child)


@pytest.mark.slow
def test_a_subclass_may_bring_kernels_with_a_state_of_their_own():
    @capbench.jit
    def select(state, action):
        action[0] = min(state.rounds[0], 3)

    @capbench.jit
    def update(state, action, reward):
        state.rounds[0] += 1

    child = subclass(
        installed("pc-capul"),
        in_class={"kernels": capbench.Kernels(select, update), "diagnostics": lambda self: {}},
        on_object={"state": Tally(np.zeros(1, np.int64))},
    )
    trial = simulate(child, THREE_ARMS, horizon=5, trace=True)
    assert trial.actions[:, 0].tolist() == [0, 1, 2, 3, 3]


def test_a_world_may_replace_its_state_between_steps():
    class Silenced(installed("players", "environments")):
        def step(self, action):
            step = super().step(action)
            self.state = self.state._replace(rng=np.random.default_rng(0))
            return step

    rewards = simulate("uniform", Silenced, horizon=4, trace=True).rewards.tolist()
    assert rewards[0] != rewards[1]
    assert rewards[1] == rewards[2] == rewards[3]
