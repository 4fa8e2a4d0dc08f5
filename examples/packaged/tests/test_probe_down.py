from probe_down import ProbeDown

import capbench


def test_it_keeps_the_contract():
    capbench.check_policy(ProbeDown)


def test_without_noise_it_finds_the_capacities():
    instance = capbench.Instance(capacity=[2, 7], utility=[3, 5], plays=10, cost=0.1, sigma=0)
    trial = capbench.simulate(ProbeDown, instance, horizon=500, trace=True)
    assert trial.actions[-1].tolist() == [2, 7]
