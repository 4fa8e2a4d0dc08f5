"""What we lean on in Numba that is private. If one of these fails, Numba has changed it."""

import gc
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.cpu import CPUTargetOptions

import capbench
from capbench.compiling.numba_internals.dispatchers import Options
from commands import write

FAST = Options(checks_indexes=False, counts_references=False, inline=False)


def machine_code(**changes):
    def total(pair):
        first, second = pair
        return first[0] + second[0]

    options = FAST._replace(**changes).for_numba()
    function = numba.njit(**options, no_cpython_wrapper=True)(total)
    function.compile((numba.typeof((np.ones(1), np.ones(1))),))
    return function.inspect_llvm(function.signatures[0])


def test_numba_knows_every_option():
    options = FAST.for_numba()
    assert all(hasattr(CPUTargetOptions, name) for name in (*options, "no_cpython_wrapper"))


def test_the_options_have_their_effect():
    fast = machine_code()
    assert "NRT_" not in fast and "cfunc" not in fast and "alwaysinline" not in fast
    assert "excinfo" in fast and "pickledata" not in fast
    assert "pickledata" in machine_code(checks_indexes=True)  # the IndexError
    assert "alwaysinline" in machine_code(inline=True)


def test_without_counted_references_nothing_can_be_allocated():
    options = FAST.for_numba()
    with pytest.raises(Exception, match="NRT required but not enabled"):
        numba.njit(**options)(lambda: np.zeros(3).sum())()


class State(NamedTuple):
    rng: np.random.Generator
    drawn: np.ndarray
    nested: tuple


@capbench.jit
def select(state, action):
    state.drawn[0] = state.rng.random()
    state.drawn[1] = state.rng.standard_normal()
    state.drawn[2] = state.rng.integers(0, 1000)
    state.drawn[3] = state.rng.random(dtype=np.float32)
    (strided, record), flag, small = state.nested
    state.drawn[4] = strided[1, 1] + record[0]["b"] + flag + small


@capbench.jit
def update(state, action, reward):
    pass


class Draws(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update)


@pytest.mark.parametrize("bits", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_a_state_arrives_whole_and_its_generator_is_numpys(bits):
    own, other = (np.random.Generator(getattr(np.random, bits)(7)) for _ in range(2))
    policy = Draws(capbench.Problem(arms=1, plays=1, horizon=9, sigma=1), own)
    strided, record = np.arange(20.0).reshape(4, 5)[::2, ::3], np.array([(1, 2)], "i1,f8")
    record.dtype.names = "a", "b"
    policy.state = State(own, np.zeros(5), ((strided, record), True, np.int8(4)))
    del strided, record
    for _ in range(3):
        gc.collect(1)  # of all that is young
        policy.update(policy.select(), [0.0])
        drawn = other.random(), other.standard_normal(), other.integers(0, 1000)
        assert policy.state.drawn.tolist() == [
            *drawn,
            other.random(dtype=np.float32),
            13 + 2 + 1 + 4,
        ]
    assert own.random() == other.random()


RECURSIVE = """
import numpy as np
import capbench
from capbench_policies.fixed import State, update

@capbench.jit
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)
@capbench.jit
def is_even(n):
    return True if n == 0 else is_odd(n - 1)
@capbench.jit
def is_odd(n):
    return False if n == 0 else is_even(n - 1)
@capbench.jit
def select(state, action):
    action[0] = factorial(state.allocation[0]) + is_even(state.allocation[0])

class Recursive(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = State(np.array([4]))
"""


def test_functions_may_call_themselves_and_each_other():
    problem = capbench.Problem(arms=1, plays=99, horizon=1, sigma=1)
    policy = capbench.make_policy(str(write("recursive.py", RECURSIVE)), problem)
    assert policy.select().tolist() == [24 + 1]
