"""A user's compiled environment, with policies of both kinds."""

from pathlib import Path

import numpy as np
import pytest

import capbench
from bandits import installed, stepped
from capbench import PluginError, simulate
from commands import QUICK, write

pytestmark = pytest.mark.slow

WORLD = """
from typing import NamedTuple
import numpy as np
import capbench

class State(NamedTuple):
    served: np.ndarray
    rounds: np.ndarray

@capbench.jit
def step(state, action, reward):
    state.rounds[()] += 1
    state.served[:] = np.minimum(action, 2)
    reward[:] = state.served
    {last_line}

class World(capbench.CompiledEnvironment):
    kernels = capbench.Kernels(step=step)

    def __init__(self, rng, horizon):
        self.problem = capbench.Problem(arms=2, plays=8, horizon=horizon, sigma=0)
        self.state = State(np.zeros(2, np.int64), np.zeros((), np.int64))
        self.info = self.state
"""
LISTENER = """
from typing import NamedTuple
import numpy as np
import capbench

class State(NamedTuple):
    heard: np.ndarray

@capbench.jit
def observe(state, info):
    {observe}

@capbench.jit
def select(state, action):
    action[:] = state.heard

@capbench.jit
def update(state, action, reward):
    pass

class Listener(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update, observe=observe)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = State(np.zeros(2, np.int64))
"""


def write_world(last_line="return reward.sum(), 4"):
    return str(write("world.py", WORLD.format(last_line=last_line)))


def in_python(name):
    """Return the same world as a subclass that overrides `step`, and so is stepped."""

    class Stepped(installed(name, "environments")):
        def step(self, action):
            return super().step(action)

    return Stepped


def test_every_pair_plays_with_the_same_numbers_and_hears_the_same():
    observe = "state.heard[0] = info.served[0] + 1\n    state.heard[1] = info.rounds % 2"
    listener = str(write("listener.py", LISTENER.format(observe=observe)))
    for environment in (write_world(), in_python(write_world())):
        for policy in (listener, stepped(listener)):
            trial = simulate(policy, environment, horizon=4, trace=True)
            assert trial.actions.tolist() == [[1, 0], [2, 1], [3, 0], [3, 1]]
            assert trial.regret == 3 + 1 + 2 + 1


def test_nothing_that_a_policy_is_handed_changes_the_write_world():
    heard = []

    class Vandal(capbench.Policy):
        def observe(self, info):
            heard.append((info["served"].tolist(), info["rounds"]))
            info["served"][:] = 99

        def select(self):
            return [1, 3]

        def update(self, action, reward):
            action[:] = 0
            reward[:] = 0

    assert simulate(Vandal, write_world(), horizon=2).regret == 2
    assert heard == [([0, 0], 0), ([1, 2], 1)]


def test_a_kernel_cannot_change_what_it_observes():
    write_world()
    write("listener.py", LISTENER.format(observe="info.served[0] = 99"))
    message = r'(?s)cannot change .* what it observes.*listener.py", line 10'
    with pytest.raises(PluginError, match=message):
        simulate("listener.py", "world.py", horizon=2)


@pytest.mark.parametrize(
    ("last_line", "error", "message"),
    [
        ("return reward[state.rounds[()]], 4", IndexError, "index 2 is out of bounds"),
        ("reward = 2.0 * action; return 1, 4", PluginError, "assigns to the name `reward`"),
        ("action = action // 2; return 1, 4", PluginError, "assigns to the name `action`"),
        ("return 5, 4", PluginError, "above the best_value 4"),
        ("return np.inf, 4", PluginError, "the value inf; it must be one finite number"),
        ("reward[0] = np.nan; return 1, 4", PluginError, "it must be 2 finite numbers"),
        ("return reward", PluginError, r"must fill `reward`, and return \(value, best_value\)"),
    ],
)
def test_a_mistake_is_the_environments(last_line, error, message):
    with pytest.raises(error, match=message) as raised:
        simulate("uniform", write_world(last_line), horizon=3)
    assert raised.value.__notes__[-1].endswith("the environment")
    if error is not PluginError:
        assert raised.traceback[-1].lineno + 1 == 14  # pytest counts lines from 0


def test_the_example_passes_its_check_and_runs(cli, store):
    cli("new-environment", "shared", "--compiled")
    assert "FAIL" not in cli("check-environment", "shared.py").out
    cli("run", "shared.yaml", "--seeds", 2, *QUICK)
    trials = capbench.load().trials
    stored_regret = trials.query("policy == 'pc-capul' and seed == 1")["regret"].iloc[0]
    assert np.isfinite(stored_regret)

    # The first setting of its scenario has shared=0.
    source = Path("shared.py").read_text().replace("float = 0.5", "float = 0.0")
    write("unshared.py", source)
    again = simulate(stepped("pc-capul"), in_python("unshared.py"), horizon=1000, seed=1)
    assert again.regret == stored_regret
    assert again.converged
