"""What the version of a policy does and does not depend on."""

import importlib
import pickle
import sys

import pytest

from capbench import Policy
from capbench.plugins import registry
from commands import plugin, write
from policy_names import plays, policy_entry, version


@pytest.fixture
def import_mine(tmp_path, monkeypatch):
    """A function that imports the test's `mine.py`, as a user's script would."""

    def import_module():
        importlib.invalidate_caches()
        return importlib.import_module("mine")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sys.modules.pop("mine", None)  # `make_policy` leaves a policy's module importable.
    yield import_module
    sys.modules.pop("mine", None)


def test_every_name_for_one_code_has_one_version(import_mine):
    plugin()
    copy = "elsewhere/my policy (copy).py"
    plugin(copy)
    for name in ["mine.py:Mine", "mine:Mine", import_mine().Mine, "mine.py(level=1)", copy]:
        assert version(name) == version("mine.py"), name


def test_a_parameter_is_part_of_the_version_and_a_label_is_not():
    plugin()
    assert version("mine.py(level=2)") != version("mine.py")
    assert version("mine.py", label="x") == version("mine.py")


def test_an_edit_to_anything_that_it_imports_changes_the_version_and_the_play():
    plugin(select="import lib.amount\nreturn [lib.amount.AMOUNT]")
    write("lib/amount.py", "from . import deep\nAMOUNT = deep.N")
    write("unrelated.py", "")
    versions = []
    for amount in (2, 3, 2):
        write("lib/deep.py", f"N = {amount}")
        write("unrelated.py", f"# {len(versions)}")
        versions.append(version("mine.py"))
        assert plays("mine.py") == amount
    first, edited, reverted = versions
    assert edited != first
    assert reverted == first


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
    search_path = sys.path.copy()
    versions = []
    for amount in (2, 3, 2):
        write("lib/amount.py", f"N = {amount}")
        versions.append(version("policies/mine.py"))
        assert plays("policies/mine.py") == amount
    first, edited, reverted = versions
    assert edited != first
    assert reverted == first
    assert sys.path == search_path
    assert "amount" not in sys.modules


def test_a_default_that_a_trial_changes_is_whole_for_the_next():
    text = plugin(init="seen.append(1); self.level = len(seen)").read_text()
    write("mine.py", text.replace("level: int = 1", "level=1, seen=[], how=np.mean"))
    before = version("mine.py")
    assert plays("mine.py") == 1
    assert plays("mine.py") == 1
    assert version("mine.py") == before


CELL = """
import functools, capbench
def read(module): return module.N + read.extra
@functools.lru_cache
def cached(n): return n if n < 2 else cached(n - 1)
class Cell(capbench.Policy):
    def select(self): return [read(settings) + cached(3)]
    def update(self, action, reward): pass
"""


def test_all_that_a_class_reaches_counts_and_travels(import_mine):
    write("mine.py", "N = 1")
    settings = import_mine()
    notebook = {}
    exec(CELL, notebook)
    notebook["settings"] = settings
    policy_class = notebook["Cell"]
    policy_class.__module__ = "notebook"

    plays_by_version = {}
    for amount, extra in [(1, 0), (2, 0), (2, 1)]:
        settings.N = amount
        notebook["read"].extra = extra
        with registry.find(policy_class).loaded() as policy:
            plays_by_version[version(policy_class)] = plays(policy)
    assert list(plays_by_version.values()) == [2, 3, 4]


@pytest.mark.parametrize("patched", [False, True])
def test_a_parameter_from_the_plugins_own_module_is_the_one_that_it_compares(import_mine, patched):
    top = "import enum; Mode = enum.Enum('Mode', 'A B'); N = 1"
    text = plugin(top=top, select="return [N + (self.level is Mode.B)]").read_text()
    write("mine.py", text.replace("level: int = 1", "level=Mode.A"))
    module = import_mine()
    module.N += patched
    entry = policy_entry(module.Mine, params={"level": module.Mode.B})
    with entry.code.loaded() as policy:
        assert plays(policy, pickle.loads(entry.plugin.arguments)) == 2 + patched


def test_a_class_that_differs_from_its_file_is_run_and_versioned_as_it_is(import_mine):
    plugin(top="N = 2", select="return [N]")
    module = import_mine()
    as_on_disk = version(module.Mine)
    module.N = 7
    code = registry.find(module.Mine)
    assert version(module.Mine) != as_on_disk
    module.N = 1
    with code.loaded() as policy:
        assert plays(policy) == 7


def test_classes_from_one_factory_have_their_own_versions():
    def policy_playing(amount):
        class Made(Policy):
            def select(self):
                return [amount]

            def update(self, action, reward):
                pass

        return Made

    assert version(policy_playing(1)) == version(policy_playing(1))
    assert version(policy_playing(1)) != version(policy_playing(2))
