import numpy as np
import pytest
from scipy import stats

from bandits import draw_noise
from capbench import Instance, simulate
from capbench.common.streams import stream
from capbench.scenario.loading import Overrides, load_all

NOISES = ("gaussian", "uniform", "student-t", "bernoulli")


def test_the_streams_are_pinned():
    """If this fails, stored results no longer match their seeds: raise SIMULATOR_VERSION."""
    setting = load_all(["quickstart"], Overrides())[0].settings[0]
    instance = setting.family.instance(0)
    assert setting.id == "af94c489739acb18"
    assert instance.capacity[:6] == (18, 14, 18, 18, 10, 18)
    assert instance.utility[:2] == (3.6633605758109766, 8.371931679449558)
    assert stream(0, "policy").integers(10**9) == 312540825
    first = {noise: draw_noise(stream(0, "noise"), noise, 1, 1).item() for noise in NOISES}
    assert first == pytest.approx(
        {
            "gaussian": -0.7422208756702856,
            "uniform": -1.4754839739157486,
            "student-t": -0.43676259278540563,
            "bernoulli": 0.07406446523738186,
        },
        rel=1e-14,
    )


@pytest.mark.parametrize("noise", NOISES)
def test_a_world_draws_numpys_own_noise_to_the_last_bit(noise):
    coins = noise == "bernoulli"
    rest = (
        {"utility": [0.5] * 3, "reward": "per-play"} if coins else {"utility": [0] * 3, "sigma": 1}
    )
    instance = Instance(capacity=[1] * 3, plays=3, noise=noise, **rest)
    rewards = simulate("uniform", instance, horizon=5000, seed=3, trace=True).rewards
    expected = draw_noise(stream(3, "noise"), noise, 5000, 3)
    assert np.array_equal(rewards, expected < 0.5 if coins else expected)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 2 * 3**0.5)),
        ("student-t", stats.t(3, scale=3**-0.5)),
    ],
)
def test_noise_has_its_law_with_deviation_one(noise, law):
    assert (law.mean(), law.std()) == pytest.approx((0, 1))
    assert (
        stats.kstest(draw_noise(stream(1, "noise"), noise, 5000, 4).ravel(), law.cdf).pvalue > 0.01
    )


def test_sweeping_cost_plays_or_arms_keeps_the_arms():
    found = [
        setting.family.instance(5)
        for name in ("paper/cost", "paper/plays", "paper/arms")
        for setting in load_all([name], Overrides())[0].settings
    ]
    assert len({(instance.capacity[:10], instance.utility[:10]) for instance in found}) == 1
