import re

import pytest

from capbench import instance_of, simulate
from capbench.scenario.catalog import bundled
from capbench.scenario.loading import Overrides, load_file


def shares_of_best(name):
    scenario = load_file(bundled()[f"llm-serving/{name}"], Overrides())
    (setting,) = scenario.settings
    instance, horizon = setting.family.instance(0), setting.horizon
    return {
        c.label: 1
        - simulate(c.code.name, instance, horizon=horizon, seed=0, params=c.plugin.given).regret
        / (horizon * instance.best_value)
        for c in scenario.policies
    }


@pytest.mark.slow
def test_idealising_the_curves_reverses_the_ranking():
    curves, idealised = shares_of_best("curves"), shares_of_best("idealised")
    assert curves["curve-ts"] > 0.99 > curves["uniform"] > curves["pc-capul"]
    assert idealised["pc-capul"] > idealised["uniform"]
    assert idealised["fixed-at-fit"] == curves["best-split"] == 1


def test_the_curves_follow_the_laws_in_their_comments():
    path = bundled()["llm-serving/curves"]
    laws = re.findall(r"λ = (\S+), α = (\S+), β = (\S+);", path.read_text("utf-8"))
    curves = instance_of("llm-serving/curves").curves
    assert len(curves) == 14
    for law, curve in zip(laws, curves.values(), strict=True):
        rate, alpha, beta = map(float, law)
        for n, mean in curve.items():
            expected = rate * n / (1 + alpha * (n - 1) + beta * n * (n - 1))
            assert mean == pytest.approx(expected, abs=0.051)
