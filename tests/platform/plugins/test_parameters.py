"""A policy's parameters are those that its class declares now, and name its rows."""

import pytest

import capbench
from capbench import InputError, Policy
from commands import QUICK, Program, plugin, scenario, write
from plugin_inputs import regrets
from policy_names import plays, version
from typed_plugin import typed_plugin

pytestmark = pytest.mark.usefixtures("no_figures")


def typed_policy(received):
    """Return a class of policy that puts the parameters that it gets into `received`."""

    class Typed(Policy):
        def __init__(
            self, problem, rng, *, n: int = 1, x: float = 1, on=False, size=5, s: str = ""
        ):
            super().__init__(problem, rng)
            received.update(n=n, x=x, on=on, size=size, s=s)

        def select(self):
            return [1]

        def update(self, action, reward):
            pass

    return Typed


def test_parameters_are_converted_by_their_declared_types():
    received = {}
    plays(typed_policy(received), {"n": 2e3, "x": "2", "on": "no", "size": 2000.0, "s": "10"})
    assert repr(received) == "{'n': 2000, 'x': 2.0, 'on': False, 'size': 2000, 's': '10'}"


@pytest.mark.parametrize(
    "params", [{"n": 0.5}, {"x": "fast"}, {"on": 3}, {"x": float("nan")}, {"nn": 1}]
)
def test_a_scenario_refuses_a_parameter_that_does_not_fit_the_declared_ones(params):
    policy = {"name": typed_policy({}), "params": params}
    (name,) = params
    with pytest.raises(InputError, match=f"^policies {name}: "):
        capbench.run(scenario(), policies=policy, backend="local")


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


def test_an_enum_is_labelled_by_its_value_and_a_typo_stores_nothing(cli, store):
    modes = "Mode = enum.Enum('Mode', {'LOW': 'low', 'HIGH': 'high'})"
    typed_plugin("level: Mode = Mode.LOW", "self.level = 1 + (level is Mode.HIGH)", modes)
    scenario("[mine.py, mine.py(level=HIGH)]")
    mistyped = cli("run", "tiny.yaml", "--policy", "mine.py(level=x)", status=2)
    assert "'low' or 'high'" in mistyped.err
    cli("run", "tiny.yaml", *QUICK)
    assert regrets()["Mine(level=high)"] < regrets()["Mine"]
    assert set(capbench.load().trials["params.level"]) == {"low", "high"}


AUTORELOAD = """
import os, pathlib
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
def cell(code):
    shell.run_cell(code).raise_error()
cell("%load_ext autoreload\\n%autoreload 2")
cell('''
import capbench
from mine import Mine
one = capbench.Instance(capacity=[9], utility=[1], plays=9, sigma=0)
def plays(**params):
    live = capbench.make_policy(Mine, one.problem(1), params=params).select()
    print(live, 9 - capbench.simulate(Mine, one, horizon=1, params=params).regret)
plays()
''')
path = pathlib.Path("mine.py")
path.write_text(path.read_text().replace("[2]", "[3], more: int = 0").replace("+ 0", "+ more"))
os.utime(path, (2e9, 2e9))
cell("plays(); plays(more='4')")
"""


def test_after_autoreload_a_class_has_its_new_defaults_and_parameters():
    typed_plugin("level=[2]", "self.level = level[0] + 0")
    done = Program(write("session.py", AUTORELOAD), python=True, IPYTHONDIR="ipython").wait()
    assert done.out == "[2] 2.0\n[3] 3.0\n[7] 7.0\n"


def test_a_method_deleted_from_a_class_in_a_notebook_is_gone_from_the_next_run(store):
    cell = {"__name__": "notebook"}
    exec(plugin().read_text() + "    def diagnostics(self): return {'old': 1}\n", cell)
    options = {"policies": cell["Mine"], "only": True, "backend": "local", "trial_runs": False}
    assert "diagnostics.old" in capbench.run(scenario(), **options).trials
    del cell["Mine"].diagnostics
    assert "diagnostics.old" not in capbench.run(scenario(), **options).trials


@pytest.mark.parametrize(
    ("table", "lookup"),
    [
        ("Pair(1, 7)", "table.high"),
        ("{Mode.LOW: 7}", "table[Mode.LOW]"),
        ("collections.defaultdict(lambda: 7)", "table['missing']"),
    ],
)
def test_a_container_made_of_a_notebooks_own_code_can_be_a_parameter(store, table, lookup):
    source = f"""
import collections, enum
Pair = collections.namedtuple("Pair", "low high")
Mode = enum.Enum("Mode", "LOW HIGH")
class Looks(Mine):
    def __init__(self, problem, rng, *, table=None):
        super().__init__(problem, rng)
        self.entry = {lookup}
    def diagnostics(self):
        return dict(entry=self.entry)
policy = dict(name=Looks, params=dict(table={table}), label="looks")
"""
    cell = {"__name__": "notebook"}
    exec(plugin().read_text() + source, cell)
    options = {"policies": [cell["policy"]], "only": True, "backend": "local", "trial_runs": False}
    trials = capbench.run(scenario(), **options).trials
    assert set(trials["diagnostics.entry"]) == {7}
