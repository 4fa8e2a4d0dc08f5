"""Playing trials in this process, with a debugger at the first failure. Nothing is stored."""

import pdb
import sys
from bdb import BdbQuit
from collections.abc import Sequence

from capbench.errors import NotApplicable
from capbench.execution.entry import Entry
from capbench.execution.playing import Loaded, loading
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.scenario import Scenario
from capbench.simulation.failures import described


def debug(scenarios: Sequence[Scenario]) -> bool:
    """Play and print every trial up to the first that fails, and return whether all passed."""
    for scenario in scenarios:
        metrics = [metric.plugin for metric in scenario.metrics]
        for setting in scenario.settings:
            for policy in scenario.policies_on(setting):
                entry = Entry(policy.label, policy.plugin, setting, metrics)
                with loading(entry) as loaded, random_state_kept():
                    if not all(_passes(scenario, entry, loaded, seed) for seed in scenario.seeds):
                        return False
    return True


def _passes(scenario: Scenario, entry: Entry, loaded: Loaded, seed: int) -> bool:
    """Play one trial. Ctrl-C opens the debugger too, so that it shows where a plugin hangs."""
    title = f"{entry.label} on {entry.setting.name}, seed {seed}"
    try:
        trial = loaded.trial(seed)
        print(f"{title}: {trial}")
        for metric in scenario.metrics:
            print(f"  {metric.label}: {loaded.measure(metric.plugin.version, trial, seed)}")
    except NotApplicable as reason:
        print(f"{title}: skipped: {reason}")
    except BdbQuit:  # The user has left a debugger that the plugin itself opened.
        return False
    except BaseException as error:
        if not hasattr(error, "__notes__"):  # The simulator notes the place of every other error.
            error.add_note(f"seed {seed}, in a metric")
        print(f"{entry.label}, {described(error, loaded.policy)}", file=sys.stderr)
        pdb.post_mortem(error.__traceback__)
        return False
    return True
