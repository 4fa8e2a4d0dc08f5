"""Every way to name a policy finds its code, and a bad name is explained."""

import pickle
import sys

import pytest

from capbench import InputError, Problem, make_policy
from commands import plugin, write
from policy_names import plays, version


def test_two_plugins_may_each_have_a_module_of_one_name():
    for folder, amount in (("a", 2), ("b", 5)):
        plugin(f"{folder}/mine.py", top="import settings", select="return [settings.N]")
        write(f"{folder}/settings.py", f"N = {amount}")
    assert plays("a/mine.py") == 2
    assert plays("b/mine.py") == 5
    assert plays("a/mine.py") == 2
    assert "settings" not in sys.modules


def test_a_file_in_a_package_may_import_its_neighbours():
    write("pack/__init__.py", "")
    write("pack/settings.py", "N = 4")
    plugin("pack/mine.py", top="from .settings import N", select="return [N]")
    plugin("pack/absolute.py", top="from pack.settings import N", select="return [N]")
    for name in ("pack/mine.py", "pack.mine:Mine", "pack/absolute.py"):
        assert plays(name) == 4, name


def test_a_file_named_like_a_library_hides_nothing():
    plugin("random.py", top="import random", select="return [random.Random(0).randrange(3, 4)]")
    assert plays("random.py") == 3


def test_two_classes_in_one_file_differ_and_must_be_named():
    write("mine.py", plugin().read_text() + "class Other(Mine): pass\n")
    assert version("mine.py:Mine") != version("mine.py:Other")
    with pytest.raises(InputError, match=r"several policies \(Mine, Other\)"):
        plays("mine.py")


def test_a_policy_from_a_file_survives_pickling():
    plugin("pickled_policy.py")
    policy = make_policy("pickled_policy.py(level=3)", Problem(arms=2, plays=9, horizon=5, sigma=1))
    assert pickle.loads(pickle.dumps(policy)).select() == [3, 3]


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
