"""Which candidate wins, and with what score."""

import pytest
import yaml

import capbench
from commands import QUICK, plugin
from tunable import WORLD, candidate_runs, params_by_label, tunable

pytestmark = pytest.mark.usefixtures("store", "no_figures")


def test_the_defaults_are_a_candidate_and_one_that_fails_only_loses(cli):
    policy = "{name: mine.py(level=7), tune: {level: {integers: [8, 12]}}}"
    tunable(policy, init="1 / (level - 9)")
    done = cli("tune", "s.yaml", "--budget", 12, "-o", "t.yaml", *QUICK)
    assert params_by_label() == {"Mine(level=7) (tuned)": {"level": 7}}
    assert "the defaults" in done.out
    assert "candidates failed" in done.out
    assert "(level=9), seed 1000000000, in the constructor: ZeroDivisionError" in done.err


def test_the_score_is_relative_to_the_defaults_over_the_settings_that_a_policy_plays():
    plugin(init="if problem.cost == 0: raise capbench.NotApplicable('no')")
    keys = yaml.safe_load(WORLD) | {"sweep": {"cost": [0, 0.5, 1]}}
    mine = {"name": "mine.py", "tune": {"level": {"choice": [3]}}}
    results = capbench.tune(keys, policies=[mine], budget=2, backend="local", trial_runs=False)
    assert set(results.trials["params.level"]) == {3}
    logged = [run.data.metrics for run in candidate_runs()]
    assert sorted(metrics["regret"] for metrics in logged) == [(720 + 360) / 2, (1080 + 540) / 2]
    assert sorted(metrics["score"] for metrics in logged) == pytest.approx([2 / 3, 1])


def test_a_candidate_wins_where_the_defaults_are_not_applicable(cli):
    tunable(init="if level == 1: raise capbench.NotApplicable('no')")
    cli("tune", "s.yaml", "--budget", 12, "--tuning-seeds", 1, "-o", "t.yaml", *QUICK)
    assert params_by_label() == {"Mine (tuned)": {"level": 7}}
