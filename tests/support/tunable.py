"""A scenario to tune whose regrets can be worked out by hand, and what a tuning leaves behind."""

from pathlib import Path

import yaml

from commands import all_runs, mlflow_client, plugin, write

# Each of three arms takes 7 plays. So `level` has the regret 60·3·(7 − level) below 7, and half
# that for each play above.
WORLD = """horizon: 60
seeds: 3
instance: {capacity: [7, 7, 7], utility: [1.5, 1.5, 1.5], plays: 60, cost: 0.5, sigma: 1}
"""
MINE = "{name: mine.py, tune: {level: {integers: [2, 12]}}}"


def tunable(policies=MINE, path="s.yaml", **plugin_parts):
    """Write a scenario on `WORLD`, with `mine.py` beside it, and return its path."""
    plugin(Path(path).with_name("mine.py"), **plugin_parts)
    return write(path, f"{WORLD}policies: [{policies}]\n")


def params_by_label(path="t.yaml"):
    """Return the parameters of each policy in a tuned scenario."""
    policies = yaml.safe_load(Path(path).read_text())["policies"]
    return {policy["label"]: policy.get("params") for policy in policies}


def candidate_runs():
    with mlflow_client() as client:
        return all_runs(client, "candidate")


def level_of(candidate_run):
    """The run of the defaults has no parameters, and their level is 1."""
    return int(candidate_run.data.params.get("params.level", 1))
