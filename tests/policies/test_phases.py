"""`phases` plays each allocation from its round on."""

import capbench


def test_phases_begin_in_their_rounds():
    instance = capbench.Instance(capacity=[5], utility=[1], plays=5, sigma=1)
    policy = "phases(allocations={1: [3], 3: [1], 4: [2]})"
    trial = capbench.simulate(policy, instance, horizon=6, trace=True)
    assert trial.actions[:, 0].tolist() == [3, 3, 1, 2, 2, 2]
