"""The bundled scenarios of LLM servers show what they say that they show."""

import re

import pytest

from capbench import instance_of, simulate
from capbench.scenario.catalog import bundled
from capbench.scenario.loading import Overrides, load_file


def shares_of_best(name):
    """Return the share of the best value that each policy of a scenario gets on seed 0."""
    scenario = load_file(bundled()[name], Overrides())
    (setting,) = scenario.settings
    instance = instance_of(name)
    best_value = setting.horizon * instance.best_value
    shares = {}
    for policy in scenario.policies:
        trial = simulate(
            policy.code.name, instance, horizon=setting.horizon, seed=0, params=policy.plugin.given
        )
        shares[policy.label] = 1 - trial.regret / best_value
    return shares


@pytest.mark.slow
def test_idealising_the_curves_reverses_the_ranking():
    curves = shares_of_best("llm-serving/curves")
    assert curves["best-split"] == 1
    assert curves["curve-ts"] > 0.99 > curves["uniform"] > curves["pc-capul"]
    idealised = shares_of_best("llm-serving/idealised")
    assert idealised["fixed-at-fit"] == 1
    assert idealised["pc-capul"] > idealised["uniform"]


def test_the_curves_follow_the_laws_in_their_comments(cli):
    text = cli("scenarios", "llm-serving/curves").out
    laws = re.findall(r"λ = (\S+), α = (\S+), β = (\S+);", text)
    curves = instance_of("llm-serving/curves").curves
    assert len(curves) == 14
    for law, curve in zip(laws, curves.values(), strict=True):
        rate, alpha, beta = map(float, law)
        for plays, mean in curve.items():
            expected = rate * plays / (1 + alpha * (plays - 1) + beta * plays * (plays - 1))
            assert mean == pytest.approx(expected, abs=0.051)
