"""`capbench.run` takes Python's own values, and its messages name its keywords."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import capbench
from capbench import InputError
from commands import plugin, scenario

LOCAL = {"backend": "local", "trial_runs": False}


def test_a_mapping_may_have_functions_ranges_and_arrays(store):
    def flat(rng, horizon, *, size: int = 1):
        return capbench.Instance(capacity=[size], utility=[1], plays=9, sigma=0)

    def first(trace):
        return trace.rewards[0, 0] + trace.instance.plays

    keys = {
        "horizon": np.int64(5),
        "seeds": range(2),
        "environment": flat,
        "metrics": [first],
        "sweep": {"environment.size": np.arange(2, 4)},
        "policies": ("uniform",),
    }
    trials = capbench.run(keys, **LOCAL).trials
    assert trials["metrics.first"].tolist() == [11, 11, 12, 12]
    assert set(capbench.load("unnamed").trials["setting"]) == {"size=2", "size=3"}


INSTANCE = {"capacity": np.array([3, 2]), "utility": (4, 2), "plays": 6, "sigma": np.ones(2)}


def test_an_instance_may_have_arrays_and_tuples(store):
    keys = {"name": "b", "horizon": 9, "instance": INSTANCE}
    assert len(capbench.run(keys, policies="orch", **LOCAL).trials) == 20


def test_a_mistake_in_a_mapping_gets_its_key():
    with pytest.raises(InputError, match=r"^instance.sigma: must be at least 0"):
        capbench.run({"horizon": 9, "instance": INSTANCE | {"sigma": -1}, "policies": "orch"})


def test_a_sweep_from_python_takes_a_range_or_an_array(store, no_figures):
    expected = list(product(["cost=1", "cost=2"], ["Mine(level=1)", "Mine(level=2)"]))
    for values in (range(1, 3), np.arange(1, 3), (1, 2), pd.Series([1.0, 2.0])):
        policies = {"name": plugin(), "sweep": {"level": values}}
        changes = {"sweep.cost": values}
        results = capbench.run(
            scenario(), policies=policies, only=True, set=changes, seeds=1, **LOCAL
        )
        trials = results.latest.trials
        assert sorted(zip(trials["setting"], trials["policy"], strict=True)) == expected


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"policies": {"name": "orch", "sweep": {"delta": 1}}}, "policies.sweep.delta: must be"),
        ({"policies": {"name": "orch", "sweep": {"delta": range(10**15)}}}, "policies.sweep.delta"),
        ({"policies": "orch(delta=x)"}, "policies delta: must be a number"),
        ({"set": {"sweep.arms": 3}}, "set sweep.instance.arms: must be a list"),
        ({"set": {"sigam": 1}}, "set sigam: is not a key"),
        ({"only": True}, "only needs"),
        ({"cpus": 0}, "cpus: must be at least 1"),
        ({"backend": "local", "timeout": 1}, "backend local .* no timeout"),
        ({"address": "nonsense"}, "address must be"),
    ],
)
def test_messages_for_python_name_the_keyword(keywords, message):
    with pytest.raises(capbench.InputError, match=f"^{message}") as caught:
        capbench.run(scenario(), **keywords)
    assert "--" not in str(caught.value)
