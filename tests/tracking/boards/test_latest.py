"""`latest` narrows a board to the rows of its own run."""

import pytest

import capbench
from commands import plugin, scenario

pytestmark = pytest.mark.usefixtures("store", "no_figures")


def test_a_colleagues_row_with_other_inputs_is_not_the_latest(monkeypatch):
    plugin(init="self.level = int(os.environ['KNOB'])")
    path = scenario("[mine.py]")
    monkeypatch.setenv("KNOB", "1")
    monkeypatch.setenv("CAPBENCH_OWNER", "colleague")
    theirs = capbench.run(path, backend="local", trial_runs=False).trials

    monkeypatch.setenv("KNOB", "2")
    monkeypatch.setenv("CAPBENCH_OWNER", "tester")
    results = capbench.run(path, backend="local", trial_runs=False)
    alone = capbench.run(path, backend="local", trial_runs=False, project="alone").trials

    assert alone["regret"].tolist() != theirs["regret"].tolist()
    assert len(results.trials) == 8
    assert results.latest.trials["regret"].tolist() == alone["regret"].tolist()
    assert capbench.load(latest=True).trials["regret"].tolist() == alone["regret"].tolist()
