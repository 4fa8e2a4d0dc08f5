"""Every way to name a policy, and what its version does and does not depend on."""

import importlib
import pickle
import sys

import pytest

from capbench import InputError, Instance, Policy, Problem, make_policy, simulate
from capbench.plugins import registry
from capbench.scenario.faults import Fault
from capbench.scenario.policies import policy_entries_of
from commands import plugin, write

ONE = Instance(capacity=[9], utility=[1], plays=9, sigma=0)


def version(name, **keys):
    return policy_entries_of({"name": name, **keys}, (), None)[0].version


def plays(name):
    return 9 - simulate(name, ONE, horizon=1).regret


@pytest.fixture
def importable(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sys.modules.pop("mine", None)  # `make_policy` leaves a policy's module importable
    yield lambda name: importlib.invalidate_caches() or importlib.import_module(name)
    sys.modules.pop("mine", None)


def test_every_name_for_one_code_has_one_version(importable):
    plugin()
    plugin("elsewhere/my policy (copy).py")
    names = ["mine.py", "mine.py:Mine", "mine:Mine", importable("mine").Mine, "mine.py(level=1)"]
    assert len({version(name) for name in [*names, "elsewhere/my policy (copy).py"]}) == 1
    assert version("mine.py", label="x") == version("mine.py") != version("mine.py(level=2)")


def test_an_edit_to_anything_that_it_imports_changes_the_version_and_the_play():
    plugin(select="import lib.amount\nreturn [lib.amount.AMOUNT]")
    write("lib/amount.py", "from . import deep\nAMOUNT = deep.N")
    write("unrelated.py", "")
    found = []
    for amount in (2, 3, 2):
        write("lib/deep.py", f"N = {amount}")
        write("unrelated.py", f"# {len(found)}")
        found.append(version("mine.py"))
        assert plays("mine.py") == amount
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize(
    "top",
    [
        "sys.path.insert(0, os.path.dirname(__file__) + '/../lib'); from amount import N",
        "sys.path.append(os.path.abspath('lib')); N = __import__('amo' + 'unt').N",
        "sys.path.append(os.path.abspath('lib')); import numba, amount\n"
        "N = numba.njit(cache=True)(lambda: amount.N)()",
    ],
)
def test_an_edit_counts_however_the_module_is_reached(top):
    plugin("policies/mine.py", top=top, select="return [N]")
    path, found = sys.path.copy(), []
    for amount in (2, 3, 2):
        write("lib/amount.py", f"N = {amount}")
        found.append(version("policies/mine.py"))
        assert plays("policies/mine.py") == amount
    assert found[0] == found[2] != found[1]
    assert (sys.path, "amount" in sys.modules) == (path, False)


def test_a_default_that_a_trial_changes_is_whole_for_the_next():
    text = plugin(init="seen.append(1); self.level = len(seen)").read_text()
    write("mine.py", text.replace("level: int = 1", "level=1, seen=[], how=np.mean"))
    before = version("mine.py")
    assert [plays("mine.py"), plays("mine.py"), version("mine.py")] == [1, 1, before]


def test_all_that_a_class_reaches_counts_and_travels(importable):
    write("mine.py", "N = 1")
    settings, cell = importable("mine"), {}
    text = """
import functools, capbench
def read(module): return module.N + read.extra
@functools.lru_cache
def cached(n): return n if n < 2 else cached(n - 1)
class Cell(capbench.Policy):
    def select(self): return [read(settings) + cached(3)]
    def update(self, action, reward): pass
"""
    exec(text, cell)
    cell["Cell"].__module__, cell["settings"], found = "notebook", settings, {}
    for settings.N, cell["read"].extra in ((1, 0), (2, 0), (2, 1)):
        with registry.find(cell["Cell"]).loaded() as policy:
            found[version(cell["Cell"])] = plays(policy)
    assert list(found.values()) == [2, 3, 4]


@pytest.mark.parametrize("patched", [False, True])
def test_a_parameter_from_the_plugins_own_module_is_the_one_that_it_compares(importable, patched):
    top = "import enum; Mode = enum.Enum('Mode', 'A B'); N = 1"
    text = plugin(top=top, select="return [N + (self.level is Mode.B)]").read_text()
    write("mine.py", text.replace("level: int = 1", "level=Mode.A"))
    module = importable("mine")
    module.N += patched
    (entry,) = policy_entries_of(
        {"name": module.Mine, "params": {"level": module.Mode.B}}, (), None
    )
    with entry.code.loaded() as policy:
        trial = simulate(policy, ONE, horizon=1, params=pickle.loads(entry.plugin.arguments))
    assert 9 - trial.regret == 2 + patched


def test_two_plugins_may_each_have_a_module_of_one_name():
    for folder, amount in (("a", 2), ("b", 5)):
        plugin(f"{folder}/mine.py", top="import settings", select="return [settings.N]")
        write(f"{folder}/settings.py", f"N = {amount}")
    assert [plays("a/mine.py"), plays("b/mine.py"), plays("a/mine.py")] == [2, 5, 2]
    assert "settings" not in sys.modules


def test_a_file_in_a_package_may_import_its_neighbours():
    write("pack/__init__.py", "")
    write("pack/settings.py", "N = 4")
    plugin("pack/mine.py", top="from .settings import N", select="return [N]")
    plugin("pack/absolute.py", top="from pack.settings import N", select="return [N]")
    assert plays("pack/mine.py") == plays("pack.mine:Mine") == plays("pack/absolute.py") == 4


def test_a_file_named_like_a_library_hides_nothing():
    plugin("random.py", top="import random", select="return [random.Random(0).randrange(3, 4)]")
    assert plays("random.py") == 3


def test_two_classes_in_one_file_differ_and_must_be_named():
    plugin().write_text(plugin().read_text() + "class Other(Mine): pass\n")
    assert version("mine.py:Mine") != version("mine.py:Other")
    with pytest.raises(InputError, match=r"several policies \(Mine, Other\)"):
        plays("mine.py")


def test_a_class_that_differs_from_its_file_is_run_and_versioned_as_it_is(importable):
    plugin(top="N = 2", select="return [N]")
    module = importable("mine")
    as_on_disk = version(module.Mine)
    module.N = 7
    code = registry.find(module.Mine)
    assert version(module.Mine) != as_on_disk
    module.N = 1
    with code.loaded() as policy:
        assert plays(policy) == 7


def test_classes_from_one_factory_have_their_own_versions():
    def made(amount):
        class Made(Policy):
            def select(self):
                return [amount]

            def update(self, action, reward):
                pass

        return Made

    assert version(made(1)) == version(made(1)) != version(made(2))


def test_a_policy_from_a_file_survives_pickling():
    plugin("pickled_policy.py")
    live = make_policy("pickled_policy.py(level=3)", Problem(arms=2, plays=9, horizon=5, sigma=1))
    assert pickle.loads(pickle.dumps(live)).select() == [3, 3]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "mien.py", "no policy file mien.py. Did you mean 'mine.py'"),
        ("", "mine.py", "defines no subclass"),
        ("x = (", "mine.py", r'(?s)mine.py", line 1.*SyntaxError'),
        ("import nothing_here", "mine.py", "No module named 'nothing_here'"),
        ("raise SystemExit", "mine.py", "could not be imported"),
        ("class Mine: pass", "mine.py:Mine", "not a subclass of capbench.Policy"),
        ("import capbench\nclass Mine(capbench.Policy): pass", "mine.py", "select and update"),
        ("import capbench\nclass Mine(capbench.Policy): pass", "mine.py:mine", "mean 'Mine'"),
        ("", "no_module:Mine", "No module named 'no_module'"),
        ("", "orch(tight)", "key=value"),
        ("", "fixed", "needs the parameter 'allocation'"),
    ],
)
def test_a_bad_name_is_explained(text, name, message):
    write("mine.py", text)
    with pytest.raises(InputError, match=message):
        plays(name)


def test_parameters_are_checked_and_converted_by_their_declared_types():
    seen = {}

    class Typed(Policy):
        def __init__(
            self, problem, rng, *, n: int = 1, x: float = 1, on=False, size=5, s: str = ""
        ):
            super().__init__(problem, rng)
            seen.update(n=n, x=x, on=on, size=size, s=s)

        def select(self):
            return [1]

        def update(self, action, reward):
            pass

    given = {"n": 2e3, "x": "2", "on": "no", "size": 2000.0, "s": "10"}
    simulate(Typed, ONE, horizon=1, params=given)
    assert repr(seen) == "{'n': 2000, 'x': 2.0, 'on': False, 'size': 2000, 's': '10'}"
    for bad in ({"n": 0.5}, {"x": "fast"}, {"on": 3}, {"x": float("nan")}, {"nn": 1}):
        with pytest.raises(Fault):
            version(Typed, params=bad)


def test_parameters_passed_on_to_a_built_in_are_known():
    text = """
    from capbench_policies.orch import Orch
    class Mine(Orch):
        def __init__(self, problem, rng, *, extra=1, **rest):
            super().__init__(problem, rng, **rest)
    """
    write("mine.py", text)
    assert version("mine.py(estimator=wang)") == version("mine.py")
    with pytest.raises(InputError, match="Did you mean 'estimator'"):
        plays("mine.py(estimater=wang)")
