"""Replaying trials in this process, with a debugger at the first failure. Nothing is stored."""

import pdb
import sys
from bdb import BdbQuit
from collections.abc import Sequence

from capbench.backends.ray.supervisor import unpack
from capbench.errors import NotApplicable
from capbench.scenario.loading import Scenario
from capbench.simulation.failures import described
from capbench.simulation.simulator import run_trial


def debug(scenarios: Sequence[Scenario]) -> bool:
    """Whether all trials passed. Ctrl-C opens the debugger too, where a policy hangs."""
    entries = [(s, at, c) for s in scenarios for at in s.settings for c in s.contenders]
    for scenario, setting, contender in entries:
        with contender.plugin.loaded(unpack(contender.plugin.data.archive)) as (policy, make):
            for seed in scenario.seeds:
                title = f"{contender.label} on {setting.name}, seed {seed}"
                instance = setting.family.instance(seed)
                try:
                    print(f"{title}: {run_trial(make, instance, setting.horizon, seed)}")
                except NotApplicable as reason:
                    print(f"{title}: skipped: {reason}")
                except BdbQuit:
                    return False
                except BaseException as error:
                    print(f"{contender.label}, {described(error, policy)}", file=sys.stderr)
                    pdb.post_mortem(error.__traceback__)
                    return False
    return True
