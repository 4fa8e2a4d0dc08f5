"""How the items of `policies` become labelled policies."""

import pytest

from capbench.scenario.loading import Overrides, load_all
from commands import plugin, write
from scenario_text import CLEAN, edited


@pytest.mark.parametrize("label", ["no", "1.10", "null", "2024-01-01", "true"])
def test_a_label_stays_text(label):
    assert edited("params:", f"label: {label}, params:").policies[0].label == label


def test_policies_are_swept_labelled_and_found_beside_the_scenario():
    plugin("lab/mine.py")
    more = "  - {name: mine.py, sweep: {level: [1, 2e0]}, resources: {cpus: 2, memory: 4GB}}\n"
    more += "  - {name: 'mine:Mine', label: m, sweep: {level: [2]}}\n"
    (scenario,) = load_all([write("lab/s.yaml", CLEAN + more)], Overrides())
    labels = ["pc-capul(delta=0.001)", "Mine(level=1)", "Mine(level=2)", "m(level=2)"]
    assert [policy.label for policy in scenario.policies] == labels
    assert scenario.policies[2].version == scenario.policies[3].version
    assert scenario.policies[1].resources.memory == 4 * 10**9
    assert scenario.trials == 15
