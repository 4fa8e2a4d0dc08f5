"""A sweep makes a setting of each combination of its values."""

from scenario_text import edited

GRID = "sweep: {instance.arms: [2, 4], horizon: [10, 1e2]}\npolicies:"


def test_sweeps_make_a_grid():
    names = [setting.name for setting in edited("policies:", GRID).settings]
    assert names == [
        "arms=2, horizon=10",
        "arms=2, horizon=100",
        "arms=4, horizon=10",
        "arms=4, horizon=100",
    ]


def test_set_replaces_one_side_of_a_grid():
    settings = edited("policies:", GRID, sets=["arms=3"]).settings
    assert [setting.family.arms for setting in settings] == [3, 3]
    assert [setting.horizon for setting in settings] == [10, 100]


def test_set_adds_a_sweep():
    assert len(edited(sets=["sweep.cost=[0, 1, 2]"]).settings) == 3
