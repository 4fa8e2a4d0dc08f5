"""Plugins that draw from `random`, from `np.random`, or from Numba's forms of those."""

import random
import threading

import numba
import numpy as np
import pytest

import capbench
from capbench import Instance, PluginError, simulate
from commands import QUICK, numbers, plugin, scenario, write
from kernels import NINE, compiled

WIDE = Instance(capacity=[10**5], utility=[1], plays=10**5, sigma=0)


@numba.njit
def numbas_uniform():
    return random.random()


@numba.njit
def numbas_numpy_uniform():
    return np.random.random()


@numba.njit
def numbas_normal():
    return np.random.normal()


@numba.njit
def seed_numba(seed):
    random.seed(seed)
    np.random.seed(seed)


DRAWS = {
    "random": random.random,
    "np.random": np.random.random,
    "Numba's random": numbas_uniform,
    "Numba's np.random": numbas_numpy_uniform,
}


def policy_that_calls(draw, times=1):
    class Drawing(capbench.Policy):
        def select(self):
            total = sum(draw() for _ in range(times))
            return [int(abs(total) * 1000)]

        def update(self, action, reward):
            pass

    return Drawing


def world_that_calls(draw):
    class World(capbench.Environment):
        def __init__(self, rng, horizon):
            self.problem = capbench.Problem(arms=1, plays=10**5, horizon=horizon, sigma=1)
            self.mean = draw()

        def step(self, action):
            return capbench.Step(reward=[self.mean + draw()], value=0, best_value=0)

    return World


def actions(policy, seed):
    trial = simulate(policy, WIDE, horizon=8, seed=seed, trace=True)
    return tuple(trial.actions.ravel())


def rewards(policy, world):
    return simulate(policy, world, horizon=8, seed=3, trace=True).rewards.tolist()


def test_the_seed_fixes_each_generator_and_no_two_share_a_stream():
    played = set()
    for draw in DRAWS.values():
        policy = policy_that_calls(draw)
        for seed in (0, 1):
            first = actions(policy, seed)
            draw()
            assert actions(policy, seed) == first
            played.add(first)
    assert len(played) == 8


def test_a_script_draws_the_same_numbers_with_and_without_trials_between():
    # The normal numbers come in pairs, so each generator holds a spare one.
    draws = [*DRAWS.values(), np.random.normal, random.gauss, numbas_normal]
    policy = policy_that_calls(lambda: sum(draw() for draw in draws))
    plugin(top="np.random.seed(1); np.random.normal()")

    def drawn_around(work):
        random.seed(5)
        np.random.seed(5)
        seed_numba(5)
        before = [draw() for draw in draws]
        work()
        return before + [draw() for draw in draws]

    undisturbed = drawn_around(lambda: None)
    assert drawn_around(lambda: actions(policy, seed=0)) == undisturbed
    assert drawn_around(lambda: actions("mine.py", seed=0)) == undisturbed
    assert drawn_around(lambda: capbench.check_environment("delayed", horizon=5)) == undisturbed


def test_a_scripts_own_kind_of_generator_changes_no_trial_and_stays():
    policy = policy_that_calls(np.random.random)
    usual = actions(policy, seed=0)
    twister = np.random.get_bit_generator()
    other_kind = np.random.PCG64(1)
    np.random.set_bit_generator(other_kind)
    try:
        assert actions(policy, seed=0) == usual
        assert np.random.get_bit_generator() is other_kind
    finally:
        np.random.set_bit_generator(twister)


def test_trials_in_threads_give_the_same_numbers():
    policy = policy_that_calls(lambda: sum(draw() for draw in DRAWS.values()) / 9, times=200)
    played = []

    def play():
        played.append(actions(policy, seed=0))

    threads = [threading.Thread(target=play) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert played == [actions(policy, seed=0)] * 4


@pytest.mark.parametrize("name", DRAWS)
def test_a_world_that_draws_gives_all_policies_the_same_noise_or_an_error(name):
    world = world_that_calls(DRAWS[name])
    noise = rewards("uniform", world)
    for other_name, draw in DRAWS.items():
        if other_name != name:
            assert rewards(policy_that_calls(draw), world) == noise
    # 312 numbers take all 624 words of a generator, which brings its position back.
    for times in (1, 312):
        with pytest.raises(PluginError, match="the environment and the policy both draw from"):
            rewards(policy_that_calls(lambda: DRAWS[name]() / 9, times), world)


@pytest.mark.parametrize("normal", [np.random.normal, random.gauss, numbas_normal])
def test_the_spare_of_a_pair_of_normal_numbers_counts_as_a_draw(normal):
    with pytest.raises(PluginError, match="both draw from"):
        rewards(policy_that_calls(normal), world_that_calls(normal))


def test_a_policy_may_share_a_generator_with_a_worlds_constructor():
    def world(rng, horizon):
        return Instance(capacity=[10**5], utility=[np.random.random()], plays=10**5, sigma=0)

    trial = simulate(policy_that_calls(np.random.random), world, horizon=1, trace=True)
    utility = simulate("uniform", world, horizon=1).arms["utility"][0]
    assert trial.arms["utility"][0] == utility
    assert trial.actions[0, 0] != int(utility * 1000)


def test_a_module_draws_the_same_numbers_at_every_import_and_not_those_of_another():
    write("helper.py", "import numpy as np\nLEVEL = np.random.randint(10**5)")
    top = "import helper\nLEVEL = np.random.randint(10**5)"
    select = "return [LEVEL if self.t == 1 else helper.LEVEL]"
    plugin(top=top, select=select)
    first = actions("mine.py", seed=0)
    plugin(top=f"{top}\n# This comment makes it a new import.", select=select)
    assert actions("mine.py", seed=1) == first
    assert first[0] != first[1]


COMPILED_WORLD = """
from typing import NamedTuple
import numpy as np
import capbench

class State(NamedTuple):
    mean: float

@capbench.jit
def step(state, action, reward):
    reward[0] = state.mean + np.random.normal()
    return 0, 0

class World(capbench.CompiledEnvironment):
    kernels = capbench.Kernels(step=step)

    def __init__(self, rng, horizon):
        self.problem = capbench.Problem(arms=1, plays=9, horizon=horizon, sigma=1)
        self.state = State(np.random.random())
"""


@pytest.mark.slow
def test_kernels_are_seeded_and_watched_in_the_compiled_loop():
    mine = compiled("action[0] = np.random.randint(9)")
    first = simulate(mine, NINE, horizon=30, seed=0)
    other_seed = simulate(mine, NINE, horizon=30, seed=1)
    again = simulate(mine, NINE, horizon=30, seed=0)
    assert again.regret == first.regret
    assert other_seed.regret != first.regret

    write("world.py", COMPILED_WORLD)
    assert rewards("uniform", "world.py") == rewards("fixed(allocation=[1])", "world.py")
    with pytest.raises(PluginError, match=r"both draw from `np\.random` in compiled code"):
        rewards(mine, "world.py")
    with pytest.raises(PluginError, match="FAIL  noise: its rounds draw from the global"):
        capbench.check_environment("world.py", horizon=5)


@pytest.mark.slow
def test_every_way_to_play_a_trial_gives_the_same_numbers(cli, store):
    draws = "np.random.randint(3), random.randrange(3), (compiled() + OFFSET) % 3"
    top = (
        "import random, numba\nOFFSET = np.random.randint(3)\n"
        "compiled = numba.njit(lambda: np.random.randint(3) + random.randrange(3))"
    )
    plugin(top=top, select=f"return np.array([{draws}])")
    scenario("[mine.py]")
    assert "not reproducible" not in cli("run", "tiny.yaml", *QUICK).err
    results = capbench.load()
    on_ray = capbench.run("tiny.yaml", project="ray", trial_runs=False)
    assert numbers(on_ray.trials) == numbers(results.trials)

    regret = results.trials.set_index("seed")["regret"][2].item()
    instance = capbench.instance_of("tiny.yaml", seed=2)
    assert simulate("mine.py", instance, horizon=60, seed=2).regret == regret
    assert results.replay("Mine", seed=2).regret == regret
    assert f"regret={regret!r}" in cli("run", "tiny.yaml", "--debug").out
