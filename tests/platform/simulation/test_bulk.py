"""Trials in bulk give what they give one by one, to the last bit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import capbench
from capbench.backends import playing
from capbench.model.streams import entropy, stream
from capbench.simulation import bulk, generator
from commands import scenario


def test_the_compiled_generator_is_numpys():
    assert generator.agrees_with_numpy()
    drawn = np.empty(3_000_000)
    generator._FILL_NORMAL.call(np.zeros(8, np.uint64), entropy([7], "noise")[0], drawn)
    assert np.array_equal(drawn, stream(7, "noise").standard_normal(len(drawn)))


@given(
    st.integers(0, 2**63 - 1), st.integers(1, 2**32 - 1), st.floats(-1e9, 1e9), st.floats(0, 1e9)
)
def test_so_are_its_bounded_draws(seed, count, low, width):
    words = entropy([seed], "a")
    assert (generator.integers(words, count, 9) == stream(seed, "a").integers(count, size=9)).all()
    uniform = stream(seed, "a").uniform(low, low + width, 9)
    assert (generator.uniform(words, low, low + width, 9) == uniform).all()


FAMILIES = [
    {},
    {"plays": 300, "cost": 3, "arms": 19, "horizon": 60},  # some are skipped, and none settles
    {"capacity": {"choice": [1, 500]}, "utility": {"loguniform": [0.1, 9]}, "arms": 2, "plays": 90},
    {"sigma": 3, "assumed_sigma": 0.3, "reward": "per-play", "horizon": 300},  # wrong capacities
    {"capacity": [3, 4], "utility": [1, 1], "arms": 2, "sigma": [0, 9], "horizon": 30_000},
    {"noise": "uniform"},
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_a_run_stores_the_same_trials_either_way(family, store, monkeypatch):
    def run(least):
        monkeypatch.setattr(playing, "_BULK_TRIALS", least)
        options = {"backend": "local", "trial_runs": False, "seeds": 60, "project": str(least)}
        policies = ["pc-capul", "uniform", "orch"]
        trials = capbench.run(
            "quickstart", policies=policies, only=True, set=family, **options
        ).trials
        return trials.drop(columns=["seconds", "written"], errors="ignore")

    def counted(*arguments):
        done.append((results := run_trials(*arguments))["done"].sum())
        return results

    done, run_trials = [], bulk.run_trials
    monkeypatch.setattr(bulk, "run_trials", counted)
    monkeypatch.setattr(playing, "_BULK_BATCH", 1)
    monkeypatch.setattr("capbench.runs.targets._DETAILED_SEEDS", 3)
    assert run(1).equals(run(10**9))
    assert (sum(done) >= 57) == ("noise" not in family)


@pytest.mark.slow
def test_on_ray_and_under_a_time_limit(store, monkeypatch):
    # The batches of a machine that takes 2 ms for a trial, whatever the speed of this one.
    monkeypatch.setattr("capbench.backends.backlog.Backlog._size", lambda *_: 500)
    path = scenario("[pc-capul]")
    trials = capbench.run(path, seeds=30_000, timeout=5, trial_runs=False).trials.set_index("seed")
    assert trials["seconds"].nunique() < 5000 and (trials["status"] == "ok").all()
    for seed in range(0, 30_000, 997):
        instance = capbench.instance_of(path, seed=seed)
        trial = capbench.simulate("pc-capul", instance, horizon=60, seed=seed)
        assert trials.loc[seed, "regret"] == trial.regret
