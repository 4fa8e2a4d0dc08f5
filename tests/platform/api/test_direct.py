"""`capbench.simulate` and `capbench.instance_of`: the ways to name a world."""

import pytest

from bandits import installed
from capbench import InputError, Instance, instance_of, simulate
from capbench.common.streams import stream


def close_arms(rng, horizon, *, gap: float = 1.0):
    """Playing the worse arm in every round has the regret `gap`."""
    utility = [1, 1 + gap / horizon]
    return Instance(capacity=[1, 1], utility=utility, plays=1, sigma=rng.random())


def test_simulate_takes_a_function():
    trial = simulate("uniform", close_arms, horizon=50)
    assert trial.regret == pytest.approx(1)


def test_simulate_takes_a_mapping_with_parameters():
    environment = {"name": close_arms, "params": {"gap": "3"}}
    trial = simulate("uniform", environment, horizon=9)
    assert trial.regret == pytest.approx(3)


def test_simulate_takes_a_name_or_an_object_but_no_object_twice():
    delayed_class = installed("delayed", "environments")
    world = delayed_class(stream(4, "noise"), 30, delay=2)
    by_name = simulate("orch", "delayed(delay=2)", horizon=30, seed=4)
    by_object = simulate("orch", world, horizon=30, seed=4)
    assert by_object.regret == by_name.regret
    with pytest.raises(InputError, match="has been played"):
        simulate("orch", world, horizon=30)


def test_instance_of_takes_a_setting_by_name():
    assert instance_of("paper/arms", seed=3, setting="arms=10").arms == 10


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (None, r"several settings.*arms=10; arms=20"),
        ("arms=4", "Did you mean 'arms=40'"),
        (10, "there is no setting 10"),
    ],
)
def test_instance_of_says_which_setting_it_needs(setting, message):
    with pytest.raises(InputError, match=message):
        instance_of("paper/arms", setting=setting)
