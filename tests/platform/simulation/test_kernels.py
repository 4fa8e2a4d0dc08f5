import pytest

from capbench import Instance, simulate
from capbench.plugins import registry
from capbench.versioning import surroundings
from commands import Program, plugin, write

POLICY = """
import numpy as np
import capbench
from capbench.simulation.compiled import CompiledPolicy, Program, jit
from amount import amount

@jit
def plan(state, action):
    action[0] = amount()
    return True

class Edited(CompiledPolicy):
    _program = Program(plan, plan)
    _state = 0

policy = Edited(capbench.Problem(arms=1, plays=9, horizon=1, sigma=1), None)
print(policy.select()[0], sum(policy._program.steps.plan.call.stats.cache_hits.values()))
"""


def test_compiled_code_is_cached_until_anything_compiled_in_changes(tmp_path):
    def run(amount):
        jitted = f"from capbench.simulation.compiled import jit\namount = jit(lambda: {amount})"
        write("amount.py", jitted)
        cache = str(tmp_path / "cache")
        return (
            Program("-B", write("edited.py", POLICY), python=True, CAPBENCH_CACHE=cache).wait().out
        )

    assert [run(3), run(4), run(3)] == ["3 0\n", "4 0\n", "3 1\n"]


COMPILED = """
from capbench.simulation.compiled import CompiledPolicy, Program, jit
import capbench, numpy as np

@jit
def plan(state, action):
    action[0] += {amount}
    return False

@jit
def learn(state, action, reward):
    pass

class Compiled(CompiledPolicy):
    _program = Program(plan, learn)
    _state = 0
"""
NINE = Instance(capacity=[9], utility=[1], plays=9, sigma=0)


def test_an_edit_during_a_run_does_not_cache_old_code_under_the_new_key(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPBENCH_CACHE", str(tmp_path / "cache"))
    old = registry.find(write("compiled.py", COMPILED.format(amount=3)))
    write("compiled.py", COMPILED.format(amount=4))
    surroundings.memory().clear()  # as on a worker, which first imports it after the edit
    with old.loaded() as policy:
        assert simulate(policy, NINE, horizon=1).regret == 9 - 3
    assert simulate("compiled.py", NINE, horizon=1).regret == 9 - 4


def test_the_compiled_loop_and_stepping_both_start_a_plan_from_zeros():
    with registry.find(write("compiled.py", COMPILED.format(amount=2))).loaded() as policy:
        stepped = simulate(policy, NINE, horizon=4).regret
        policy.__module__ = "capbench_policies.as_if"
        assert simulate(policy, NINE, horizon=4).regret == stepped == 4 * 7


UNIFORM = """
import capbench
instance = capbench.Instance(capacity=[2, 8], utility=[1, 1], plays=10, sigma=0)
print(capbench.simulate("uniform", instance, horizon=7).regret)
"""


@pytest.mark.slow
def test_damaged_cache_files_are_compiled_again_even_with_the_jit_disabled(tmp_path):
    def run(**environment):
        return Program("-c", UNIFORM, python=True, CAPBENCH_CACHE=str(tmp_path), **environment)

    assert run().wait().out == "21.0\n"
    for ending, environment in (("nbc", {}), ("nbi", {"NUMBA_DISABLE_JIT": "1"})):
        files = list(tmp_path.rglob(f"*.{ending}"))
        for file in files:
            file.write_bytes(b"")
        assert run(**environment).wait().out == "21.0\n"
        assert files and all(file.stat().st_size for file in files)


def test_setting_up_numba_for_a_policys_own_function_is_not_its_running_time():
    """Whatever loads while the clock runs would show in `seconds`; here nothing may."""
    watch = """
import sys, numba
from capbench.simulation.clock import CLOCK
twice = numba.njit(lambda a: 2 * a.sum())
running, loaded = [], []
def hear(event, arguments):
    if running and not CLOCK._depth and event in ("import", "open"):
        loaded.append(arguments[0])
sys.addaudithook(hear)
"""
    select = "running.append(1); twice(np.ones(2)); running.clear(); print(loaded)"
    plugin(top=watch, select=select)
    program = UNIFORM.replace("uniform", "mine.py").replace("horizon=7", "horizon=1")
    assert Program("-c", program, python=True).wait().out.startswith("[]\n")
