"""The version of a class from a script changes with all that the class reads, and nothing else."""

import pickle
import random

import numpy as np
import pytest

from capbench import InputError, Instance, simulate
from capbench.plugins import registry
from capbench.plugins.versions.behaviour import behaviour
from capbench.plugins.versions.by_value import by_value

NINE = Instance(capacity=[9], utility=[1], plays=9, sigma=0)

SCRIPT = """
import collections, enum, functools, logging, sqlite3, sys, threading, types
import numba, numpy as np, scipy.stats
import capbench

{definitions}

class Mine(capbench.Policy):
    def select(self):
        return [{amount}]

    def update(self, action, reward):
        pass
"""


def script(definitions, amount="VALUE"):
    """Run a script that defines the policy `Mine`, and return its variables."""
    variables = {"__name__": "script"}
    exec(SCRIPT.format(definitions=definitions, amount=amount), variables)
    return variables


def version(definitions, amount="VALUE"):
    return behaviour(script(definitions, amount)["Mine"])


def test_a_global_that_is_named_like_an_attribute_is_no_part_of_the_version():
    assert version("arms = 5", "self.problem.arms") == version("arms = 10", "self.problem.arms")
    assert version("arms = 5", "arms") != version("arms = 10", "arms")


HIDING = """
class Hiding:
    def __getstate__(self):
        return {{}}
VALUE = Hiding()
VALUE.n = {}
"""
SLOTS = """
class Base:
    __slots__ = ("n",)
class Child(Base):
    pass
VALUE = Child()
VALUE.n = {}
"""
SETTER = "class VALUE:\n    n = property(lambda self: 0, lambda self, n: {})"

# Each defines VALUE, and means one thing with 3 in its braces and another with 4.
DIFFERENCES = {
    "beside a lock": "VALUE = types.SimpleNamespace(lock=threading.Lock(), n={})",
    "thread-local": "VALUE = threading.local(); VALUE.n = {}",
    "left out of a pickle": HIDING,
    "slot of a base": SLOTS,
    "setter": SETTER,
    "default of a dict": "VALUE = collections.defaultdict(lambda: {})",
    "method of a list": "class Mine(list):\n    n = lambda self: {}\nVALUE = Mine()",
    "content of a subclass": "class Mine(collections.deque): pass\nVALUE = Mine([{}])",
    "attribute of a float": "class Mine(float): pass\nVALUE = Mine(); VALUE.n = {}",
    "field's name": "VALUE = collections.namedtuple('Pair', 'a{}')(0)",
    "argument's name": "VALUE = lambda a{}: 0",
    "own generator": "VALUE = np.random.RandomState({}).rand",
    "library's closure": "VALUE = functools.lru_cache(maxsize={})",
    "partial": "N = {}\nVALUE = functools.partial(lambda: N)",
    "distribution": "VALUE = scipy.stats.norm({})",
    "option of jit": "VALUE = capbench.jit(fast={} == 3)(lambda: 0)",
    "option of njit": "VALUE = numba.njit(fastmath={} == 3)(lambda: 0)",
    "locals of njit": "VALUE = numba.njit(locals=dict(x{}=numba.int8))(lambda: 0)",
    "otypes": "VALUE = np.vectorize(lambda x: x, otypes=['if'[{} - 3]]); VALUE(1)",
}
COMPILED_DIFFERENCES = {
    "signature of njit": "VALUE = numba.njit('if'[{} - 3] + '8()')(lambda: 1.5)",
    "signature of vectorize": "VALUE = numba.vectorize(['if'[{} - 3] + '8(f8)'])(lambda x: x)",
}


@pytest.mark.parametrize(
    "definitions",
    [
        *(pytest.param(text, id=name) for name, text in DIFFERENCES.items()),
        *(
            pytest.param(text, id=name, marks=pytest.mark.slow)
            for name, text in COMPILED_DIFFERENCES.items()
        ),
    ],
)
def test_classes_that_read_different_values_have_different_versions(definitions):
    assert version(definitions.format(3)) == version(definitions.format(3))
    assert version(definitions.format(3)) != version(definitions.format(4))


def test_a_lock_a_logger_and_an_output_file_are_no_obstacle():
    definitions = "VALUE = threading.RLock(), logging.getLogger('mine'), sys.stderr"
    assert version(definitions) == version(definitions)


@pytest.mark.parametrize(
    ("value", "kind"),
    [("sqlite3.connect(':memory:')", "Connection"), ("(n for n in range(3))", "generator")],
)
def test_a_value_whose_state_cannot_be_read_is_an_error_that_names_it(value, kind):
    with pytest.raises(InputError, match=f"Mine uses a {kind} .* name it as file.py:Class"):
        registry.find(script(f"VALUE = {value}")["Mine"])


def test_the_global_generators_are_no_part_of_a_version_and_are_not_copied():
    definitions = "from random import choice\nfrom numpy.random import rand\nVALUE = choice, rand"
    before = version(definitions)
    originals = random.choice, np.random.rand
    random.random()
    np.random.rand()
    assert version(definitions) == before
    for original, copy in zip(originals, pickle.loads(by_value(originals)), strict=True):
        assert copy.__self__ is original.__self__


@pytest.mark.slow
def test_a_copy_of_a_function_under_njit_has_none_of_its_old_code():
    variables = script("N = 3\nhelper = numba.njit(lambda: N)", "helper()")
    for amount in (3, 4):
        variables["N"] = amount
        with registry.find(variables["Mine"]).loaded() as policy:
            assert simulate(policy, NINE, horizon=1).regret == 9 - amount
