"""A kernel runs the code and the values that it has now, whatever was compiled before."""

import importlib
import pkgutil
import textwrap

import pytest

import capbench.simulation
import capbench.worlds
import capbench_policies
import capbench_serving
from capbench.common.folders import cache_folder
from capbench.compiling.identity import identify
from capbench.compiling.jit import Jitted
from commands import Program, write
from kernels import NINE, compiled

IMPORTS = """\
import collections, enum, functools, sys, types
import numba, numba.experimental, numba.extending
import numpy as np
import capbench
"""

POLICY = """
@capbench.jit
def select(state, action):
    action[0] = {amount}

@capbench.jit
def update(state, action, reward):
    pass

class Mine(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = collections.namedtuple("State", "rounds")(np.zeros(1, np.int64))

def plays():
    problem = capbench.Problem(arms=1, plays=99, horizon=1, sigma=1)
    return int(Mine(problem, None).select()[0])
"""

JITCLASS = """
@numba.experimental.jitclass([])
class Helper:
    def __init__(self):
        pass
    def amount(self):
        return N
"""
OVERLOAD = """
def helper():
    pass
numba.extending.overload(helper)(lambda: lambda: N)
"""
INTRINSIC = """
@numba.extending.intrinsic
def helper(typing):
    n = N
    return numba.int64(), lambda context, *_: context.get_constant(numba.int64, n)
"""

# Each is some definitions, and an expression that is worth the global N.
READERS = {
    "global": ("", "N"),
    "jit": ("helper = capbench.jit(lambda: N)", "helper()"),
    "njit": ("helper = numba.njit(lambda: N)", "helper()"),
    "njit with a signature": ("helper = numba.njit('i8()')(lambda: N + 0.5)", "2 * helper() - N"),
    "njit within njit": (
        "inner = numba.njit('i8()')(lambda: N)\nhelper = numba.njit('i8()')(lambda: inner())",
        "helper()",
    ),
    "jit within njit": (
        "inner = capbench.jit(lambda: N)\nhelper = numba.njit(lambda: inner())",
        "helper()",
    ),
    "vectorize": ("helper = numba.vectorize(['i8(i8)'])(lambda x: x + N)", "helper(0)"),
    "lazy vectorize": ("helper = numba.vectorize(lambda x: x + N)", "helper(0)"),
    "jitclass": (JITCLASS, "Helper().amount()"),
    "overload": (OVERLOAD, "helper()"),
    "register_jitable": ("helper = numba.extending.register_jitable(lambda: N)", "helper()"),
    "intrinsic": (INTRINSIC, "helper()"),
    "mutual recursion": (
        "a = capbench.jit(lambda k: N if k == 0 else b(k - 1))\n"
        "b = capbench.jit(lambda k: 0 if k < 0 else a(k))",
        "0 * a(1) + b(0)",
    ),
}


def notebook(definitions, amount):
    """Run a cell that defines a policy, and return the notebook's variables."""
    variables = {"__name__": "notebook"}
    exec(IMPORTS + definitions + POLICY.format(amount=amount), variables)
    return variables


@pytest.mark.parametrize(
    "reader",
    [pytest.param(name, marks=[] if name == "jit" else pytest.mark.slow) for name in READERS],
)
def test_a_changed_global_reaches_a_kernel_through_any_helper(reader):
    definitions, amount = READERS[reader]
    variables = notebook(f"N = 3\n{definitions}", amount)
    assert variables["plays"]() == 3
    variables["N"] = 4
    assert variables["plays"]() == 4
    # A second notebook has the same source, and shares the cache on disk.
    assert notebook(f"N = 5\n{definitions}", amount)["plays"]() == 5


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["vectorize", "jitclass", "overload"])
def test_an_edit_to_a_helpers_file_changes_the_trial(reader):
    definitions, amount = READERS[reader]
    policy = compiled(f"action[0] = {amount}", top="from helpers import *")
    for plays in (3, 4):
        write("helpers.py", IMPORTS + definitions.replace("N", str(plays)))
        assert capbench.simulate(policy, NINE, horizon=1).regret == 9 - plays


MODULE = "settings = types.ModuleType('settings'); settings.size = 3"
MEMBERS = "Level = enum.Enum('Level', {})"
PAIR = "Pair = collections.namedtuple('Pair', {!r})"

# Each is a cell that makes an expression worth 3, and a later cell that makes it worth 4.
EDITS = {
    "helper": ("f = capbench.jit(lambda: 3)", "f()", "f = capbench.jit(lambda: 4)"),
    "autoreload": (
        "f = capbench.jit(lambda: 3)",
        "f()",
        "f.py_func.__code__ = (lambda: 4).__code__",
    ),
    "default": ("f = capbench.jit(lambda n=3: n)", "f()", "f.py_func.__defaults__ = (4,)"),
    "argument names": (
        "f = capbench.jit(lambda a, b: a)",
        "f(a=3, b=4)",
        "f = capbench.jit(lambda b, a: b)",
    ),
    "closure": (
        "f = (lambda n: capbench.jit(lambda: n))(3)",
        "f()",
        "f.py_func.__closure__[0].cell_contents = 4",
    ),
    "array": ("TABLE = np.array([3])", "TABLE[0]", "TABLE[0] = 4"),
    "array in a tuple": ("TABLES = (np.array([3]),)", "TABLES[0][0]", "TABLES[0][0] = 4"),
    "module": (MODULE, "settings.size", "settings.size = 4"),
    "module as a value": (MODULE, "(lambda module: module.size)(settings)", "settings.size = 4"),
    "shadowed builtin": ("", "abs(-3)", "abs = capbench.jit(lambda x: 4)"),
    "enum": (MEMBERS.format("'a b c d'.split()"), "Level.c.value", MEMBERS.format("list('abdc')")),
    "fields": (PAIR.format("a b"), "Pair(3, 4).a", PAIR.format("b a")),
    "dtype": ("KIND = np.dtype('S3')", "np.zeros(1, KIND).itemsize", "KIND = np.dtype('S4')"),
    "scalar type": ("KIND = np.int64", "2 * KIND(1.5) + 1", "KIND = np.float64"),
    "signature": (
        "f = numba.njit('i8()')(lambda: 1.5)",
        "2 * f() + 1",
        "f = numba.njit('f8()')(f.py_func)",
    ),
    "locals": (
        "def g():\n    x = 259\n    return min(x, 4)\nf = numba.njit(locals={'x': numba.uint8})(g)",
        "f()",
        "f = numba.njit(g)",
    ),
    "list of an overload": (
        "SIZES = [3]\ndef f(): pass\n@numba.extending.overload(f)\n"
        "def _():\n    n = SIZES[0]\n    return lambda: n",
        "f()",
        "SIZES[0] = 4",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_a_later_cell_changes_a_kernel_that_has_run(edit):
    first_cell, amount, later_cell = EDITS[edit]
    variables = notebook(first_cell, amount)
    assert variables["plays"]() == 3
    exec(later_cell, variables)
    assert variables["plays"]() == 4


@pytest.mark.slow
def test_a_changed_keyword_default_changes_a_kernel():
    variables = notebook("f = capbench.jit(lambda *, n=3: n)", "0")
    before = identify(variables["f"])
    variables["f"].py_func.__kwdefaults__["n"] = 4
    assert before.watch.has_changed()
    assert identify(variables["f"]).digest != before.digest


@pytest.mark.slow
def test_a_function_that_python_calls_follows_its_globals_too():
    variables = notebook("N = 3\ng = numba.njit(lambda: N)\nf = capbench.jit(lambda: g() + N)", "0")
    assert variables["f"]() == 6
    variables["N"] = 4
    assert variables["f"]() == 8


@pytest.mark.slow
def test_a_kernel_that_did_not_compile_does_once_its_helper_is_defined():
    variables = notebook("", "helper()")
    with pytest.raises(capbench.PluginError, match="helper"):
        variables["plays"]()
    exec("helper = capbench.jit(lambda: 3)", variables)
    assert variables["plays"]() == 3


@pytest.mark.slow
def test_code_that_is_not_understood_is_compiled_once_and_never_saved(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPBENCH_CACHE", str(tmp_path / "cache"))
    variables = notebook(f"N = 3\n{INTRINSIC}\nother = numba.njit(lambda: 1)", "helper() + other()")
    assert variables["plays"]() == 4
    with variables["numba"].core.event.install_recorder("numba:compile") as compilations:
        assert variables["plays"]() == 4
    assert not compilations.buffer
    assert not cache_folder().exists()


def script(definitions, amount, ending="print(plays())", **environment):
    """Run a script in a process of its own, and return the finished program."""
    write("script.py", IMPORTS + definitions + POLICY.format(amount=amount) + ending)
    return Program("script.py", python=True, **environment).wait()


# Each is a module that the kernel never names, and an expression that it makes worth {n}.
ELSEWHERE = {
    "a function that Numba lacks": (
        "numba.extending.overload(np.poly)(lambda x: lambda x: {n})",
        "np.poly(1)",
    ),
    "a method of arrays": (
        "numba.extending.overload_method(numba.types.Array, 'level')(lambda a: lambda a: {n})",
        "action.level()",
    ),
    "an operator": (
        "import operator\nnumba.extending.overload(operator.matmul)"
        "(lambda a, b: (lambda a, b: {n}) if a == numba.int64 else None)",
        "action[0] @ action[0]",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("extension", ELSEWHERE)
def test_an_overload_in_another_file_is_never_stale(extension):
    module, amount = ELSEWHERE[extension]
    for n in (3, 4):
        write("elsewhere.py", IMPORTS + module.format(n=n))
        assert script("import elsewhere", amount, PYTHONDONTWRITEBYTECODE="1").out == f"{n}\n"


@pytest.mark.slow
def test_a_second_overload_that_numba_would_ignore_is_an_error():
    overload = "numba.extending.overload(np.poly)(lambda x: lambda x: {})\n"
    ending = textwrap.dedent(f"""
        {overload.format(3)}
        print(plays())
        {overload.format(4)}
        try:
            plays()
        except capbench.PluginError as error:
            print(error)
    """)
    first, second = script(overload.format(3), "np.poly(1)", ending).out.splitlines()
    assert first == "3"
    assert second.startswith("poly has two different overloads in this process, from line 5 of")


@pytest.mark.slow
def test_a_helper_with_numbas_own_cache_is_never_stale():
    helper = "import level\n@numba.njit('i8()', cache=True)\ndef helper():\n    return level.N"
    write("cached.py", IMPORTS + helper)
    for n in (3, 4):
        write("level.py", f"N = {n}")
        done = script("from cached import helper", "helper()", PYTHONDONTWRITEBYTECODE="1")
        assert done.out == f"{n}\n"


@pytest.mark.slow
def test_numbas_settings_are_part_of_the_key(monkeypatch):
    variables = notebook("TABLE = np.array([3, 4])[:1].copy()", "0 * TABLE[state.rounds[0] + 1]")
    with monkeypatch.context() as patch:
        patch.setattr(variables["numba"].config, "BOUNDSCHECK", 0)
        assert variables["plays"]() == 0
    with pytest.raises(IndexError):
        variables["plays"]()


def bundled_functions():
    for package in (capbench.worlds, capbench.simulation, capbench_policies, capbench_serving):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            values = vars(importlib.import_module(module.name)).values()
            yield from (value for value in values if isinstance(value, Jitted))


def test_all_bundled_code_is_cached():
    functions = set(bundled_functions())
    assert len(functions) > 100
    assert [function for function in functions if not identify(function).is_understood] == []
