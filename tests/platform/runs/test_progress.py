"""A run that stands still says where."""

import re

import pytest

import capbench
from commands import Program, plugin, scenario, until, write

pytestmark = pytest.mark.usefixtures("store", "no_figures")


@pytest.mark.parametrize("backend", ["local", "ray"])
@pytest.mark.slow
def test_a_plugin_that_hangs_is_shown_at_its_line(backend):
    path = plugin(select="while self.t == 7 and os.path.exists('hold'): time.sleep(0.05)")
    write("hold", "")
    running = Program("run", scenario("mine.py"), "--backend", backend, "--no-trial-runs")
    until(lambda: "stands still" in running.said)
    path.with_name("hold").unlink()
    messages = running.wait().err
    assert re.search(
        r'Mine stands still in round 7 of seed \d, at:\n  File ".*mine.py", line 12', messages
    )
    assert set(capbench.load().trials["status"]) == {"ok"}
