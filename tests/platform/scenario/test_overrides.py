"""What `--set`, `--policy` and `--only` make of a scenario."""

import pytest

from capbench import InputError
from capbench.scenario.loading import Overrides, load_all
from scenario_text import clean, edited, meaning


@pytest.mark.parametrize(
    "text", ["horizon=2e3", "horizon = 2_000", "cost=1e-3", "instance.arms='3'"]
)
def test_set_reads_numbers_as_a_file_does(text):
    assert meaning(edited(sets=[text])) == meaning(clean())


def test_a_mistake_in_a_set_value_names_the_flag():
    with pytest.raises(InputError, match=r"^--set instance\.arms: must be at least 1"):
        edited(sets=["arms=0"])


def labels_with(*policies, only=False):
    (scenario,) = load_all(["paper/sample-complexity"], Overrides(policies=policies, only=only))
    return [policy.label for policy in scenario.policies]


def test_a_policy_is_added_once_however_it_is_spelt():
    labels = labels_with("uniform", "Uniform")
    assert labels == ["act-inf-cap", "act-inf-cap(estimator=wang)", "uniform"]


def test_only_keeps_just_the_given_policies():
    labels = labels_with("act-inf-cap", "orch(delta=.1)", only=True)
    assert labels == ["act-inf-cap", "orch(delta=0.1)"]


def test_only_needs_a_policy():
    with pytest.raises(InputError, match="--only needs"):
        labels_with(only=True)
