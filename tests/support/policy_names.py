"""What the name of a policy leads to: a version, and a number of plays."""

from capbench import Instance, simulate
from capbench.scenario.policies import policy_entries_of

ONE_ARM = Instance(capacity=[9], utility=[1], plays=9, sigma=0)


def policy_entry(name, **keys):
    """Return the policy that one item of a scenario's `policies` gives."""
    (entry,) = policy_entries_of({"name": name, **keys}, (), None)
    return entry


def version(name, **keys):
    return policy_entry(name, **keys).version


def plays(name, params=None):
    """Return the number of plays that a policy gives `ONE_ARM` in its first round."""
    return 9 - simulate(name, ONE_ARM, horizon=1, params=params).regret
