"""A run leaves its caller's process as it was, and works in whatever shell starts it."""

import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest

import capbench
from commands import (
    QUICK,
    Program,
    plugin,
    scenario,
    users_environment,
    write,
)

pytestmark = pytest.mark.usefixtures("no_figures")

LOCAL = {"backend": "local", "trial_runs": False}
MEDDLING = (
    "os.chdir('elsewhere'); np.seterr(all='raise'); os.environ['LEVEL'] = '7'; "
    "import warnings; warnings.simplefilter('error'); sys.setrecursionlimit(5000)"
)


def process_state():
    """Return all that `MEDDLING` and a seed of a global generator would change."""
    return {
        "folder": os.getcwd(),
        "handling of float errors": np.geterr(),
        "variables": dict(os.environ),
        "warning filters": list(warnings.filters),
        "NumPy's generator": np.random.get_state()[1].tolist(),
        "Python's generator": random.getstate(),
        "recursion limit": sys.getrecursionlimit(),
    }


@pytest.mark.parametrize("where", ["top", "init"])
def test_the_local_back_end_undoes_what_a_plugin_does_to_the_process(store, where):
    write("level", "1")
    write("elsewhere/level", "2")
    read = "self.level = int(os.environ.get('MORE', 0)) + int(np.loadtxt('level'))"
    if where == "top":
        plugin("a.py", top=MEDDLING, init=read, name="A")
    else:
        plugin("a.py", init=f"{MEDDLING}\n{read}\nnp.random.seed(1)", name="A")
    plugin("b.py", init=f"{read}; np.float64(1) / 0; assert 'LEVEL' not in os.environ", name="B")
    plugin("c.py", name="C")
    capbench.run(scenario("uniform"), **LOCAL)  # Libraries add warning filters as they load.
    before = process_state()

    with warnings.catch_warnings(action="ignore"):
        results = capbench.run(scenario("[a.py, b.py, c.py, c.py(level=2)]"), **LOCAL)
        regrets = results.leaderboard().set_index("policy")["regret"]
    assert regrets["A"] == regrets["C(level=2)"]
    assert regrets["B"] == regrets["C"]
    assert process_state() == before


def test_a_setup_that_a_plugin_does_once_holds_for_all_of_its_trials(store):
    once = "import functools\nsetup = functools.cache(lambda: os.environ.update(MORE='1'))"
    plugin(top=once, init="setup(); assert 'MORE' in os.environ")
    assert set(capbench.run(scenario("mine.py"), **LOCAL).trials["status"]) == {"ok"}
    assert "MORE" not in os.environ


@pytest.mark.slow
def test_a_back_end_for_plots_that_is_not_installed_stops_nothing(store):
    variables = {"MPLBACKEND": "not_installed"}
    assert "Plot: " in Program("run", scenario("uniform"), *QUICK, **variables).wait().out
    write("t.csv", "a,n,r\nx,1,1\nx,2,2\nx,4,2\n")
    columns = ["--arm-column", "a", "--plays-column", "n", "--reward-column", "r"]
    assert "Wrote" in Program("fit", "t.csv", *columns, "-o", "s.yaml", **variables).wait().err


@pytest.mark.parametrize("ending", [">&-", "2>&- >&- <&-", "| true"])
@pytest.mark.slow
def test_a_closed_standard_output_gives_no_traceback(store, ending):
    command = f"capbench run {scenario('uniform')} {' '.join(QUICK)} {ending}; capbench -h {ending}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, env=users_environment())
    assert done.returncode == 0
    assert b"Traceback" not in done.stderr
    assert b"rror" not in done.stderr
    assert len(capbench.load().trials) == 4
