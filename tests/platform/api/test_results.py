"""`capbench.Results`."""

import pytest

import capbench
from commands import scenario

pytestmark = pytest.mark.usefixtures("store", "no_figures")


def test_latest_has_this_runs_trials_alone():
    path = scenario()
    options = {"only": True, "backend": "local", "trial_runs": False}
    capbench.run(path, policies="uniform", **options)
    results = capbench.run(path, policies="orch", **options)
    assert set(results.trials["policy"]) == {"uniform", "orch"}
    assert results.latest.trials["policy"].tolist() == ["orch"] * 4
