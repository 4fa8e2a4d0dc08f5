"""Replaying trials in this process, with a debugger at the first failure. Nothing is stored."""

import pdb
import sys
from bdb import BdbQuit
from collections.abc import Sequence

from capbench.errors import NotApplicable
from capbench.execution.entry import Entry
from capbench.execution.playing import loading
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.scenario.loading import Scenario
from capbench.simulation.failures import described


def debug(scenarios: Sequence[Scenario]) -> bool:
    """Whether all trials passed. Ctrl-C opens the debugger too, where a plugin hangs."""
    entries = [(s, at, c) for s in scenarios for at in s.settings for c in s.policies_on(at)]
    for scenario, setting, policy in entries:
        entry = Entry(policy.label, policy.plugin, setting, [m.plugin for m in scenario.metrics])
        with loading(entry) as loaded, random_state_kept():
            for seed in scenario.seeds:
                title = f"{policy.label} on {setting.name}, seed {seed}"
                try:
                    trial = loaded.trial(seed)
                    print(f"{title}: {trial}")
                    for metric in scenario.metrics:
                        value = loaded.measure(metric.plugin.version, trial, seed)
                        print(f"  {metric.label}: {value}")
                except NotApplicable as reason:
                    print(f"{title}: skipped: {reason}")
                except BdbQuit:
                    return False
                except BaseException as error:
                    if not hasattr(error, "__notes__"):
                        error.add_note(f"seed {seed}, in a metric")
                    print(f"{policy.label}, {described(error, loaded.policy)}", file=sys.stderr)
                    pdb.post_mortem(error.__traceback__)
                    return False
    return True
