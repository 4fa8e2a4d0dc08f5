"""Commands that a user can paste: to reproduce a request, or to replay one trial."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capbench.parsing.calls import call_form, spelled
from capbench.plugins.parameters import plain
from capbench.scenario.loading import Scenario
from capbench.scenario.overrides import is_setting_key
from capbench.scenario.policies import PolicyEntry
from capbench.scenario.setting import Setting
from capbench_tracking.records import spelled_seeds
from capbench_tracking.store.location import Location


def from_here(path: str) -> str:
    """How a command in the current folder names a file."""
    return path.removeprefix(f"{Path.cwd()}/")


def policy_flag(policy: PolicyEntry) -> str:
    """What `--policy` takes to run it under its label. Empty for a class that has no file."""
    if policy.listed or not policy.code.reference:
        return policy.label if policy.listed else ""
    named = call_form(from_here(policy.code.reference), policy.plugin.given)
    return f"{named} as {policy.label}" if policy.labelled else named


def _sets(values: Mapping[str, Any]) -> list[str]:
    typed = {k: v if k in ("name", "description") else spelled(plain(v)) for k, v in values.items()}
    return [part for key, value in typed.items() for part in ("--set", f"{key}={value}")]


def reproduce(scenario: Scenario, command: str) -> str:
    """A command for the same trials. Only its own program can name a class from a script."""
    if not scenario.reference or not all(plugin.code.reference for plugin in scenario.with_inner):
        return command
    words = ["capbench", "run", scenario.reference, "--seeds", spelled_seeds(scenario.seeds)]
    words += _sets({key: value for key, value in scenario.overrides.items() if key != "seeds"})
    if scenario.only:
        words.append("--only")
    for policy in scenario.policies:
        if scenario.only or not policy.listed:
            words += ["--policy", policy_flag(policy)]
    return shlex.join(words)


def replay(scenario: Scenario, setting: Setting, policy: PolicyEntry) -> str:
    """What replays one trial under a debugger, with `<seed>` to fill in."""
    values = {key: value for key, value in setting.swept.items() if is_setting_key(key)}
    values |= {key: value for key, value in scenario.overrides.items() if key == "metrics"}
    plugins = [policy.plugin, *setting.plugins, *(metric.plugin for metric in scenario.metrics)]
    if scenario.reference and all(code.reference for each in plugins for code in each.codes):
        words = [
            "capbench",
            "run",
            scenario.reference,
            "--only",
            "--policy",
            policy_flag(policy),
        ]
        flags = "--seeds <seed>..<seed> --backend local --debug"
        return f"{shlex.join([*words, *_sets(values)])} {flags}"
    params = f', "params": {policy.plugin.given}' if policy.plugin.given else ""
    mapping = f'{{"name": {policy.code.name}{params}}}'
    named = repr(policy_flag(policy)) if policy.code.reference else mapping
    where = repr(scenario.reference) if scenario.reference else "scenario"
    rest = f"only=True, seeds=[<seed>], set={values}, debug=True"
    return f"capbench.run({where}, policies=[{named}], {rest})"


def store_flags(location: Location) -> str:
    """The flags that another command needs to find this store, each after a space."""
    words = [] if location.is_default else ["--tracking-uri", repr(location)]
    words += ["--project", location.project] if location.project else []
    return "".join(f" {shlex.quote(word)}" for word in words)
