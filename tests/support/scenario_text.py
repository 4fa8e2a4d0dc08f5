"""A small scenario without a fault, to be edited by tests of how scenarios are read."""

from capbench.scenario.loading import load_text
from capbench.scenario.overrides import parse_overrides

CLEAN = """\
horizon: 2000
seeds: 5
instance:
  arms: 3
  capacity: {integers: [10, 20]}
  utility: {uniform: [1, 11]}
  plays: {ratio: 1.1}
  cost: 0.001
  sigma: 0.5
policies:
  - {name: pc-capul, params: {delta: 0.001}}
"""


def edited(old="", new="", *, sets=None):
    """Load `CLEAN` with `old` replaced by `new`, and with `sets` as the values of `--set`."""
    assert old in CLEAN
    return load_text(CLEAN.replace(old, new), "s.yaml", parse_overrides(sets))


def clean():
    return load_text(CLEAN, "s.yaml")


def meaning(scenario):
    """Return all that decides which trials a scenario plays."""
    return {
        "settings": [setting.id for setting in scenario.settings],
        "policies": [(policy.label, policy.version) for policy in scenario.policies],
        "seeds": list(scenario.seeds),
    }
