"""Where a request's numbers came from, and the commands that make them again."""

import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import capbench
from capbench.parsing.calls import call_form, spelled
from capbench.plugins.parameters import plain
from capbench.plugins.versions.code import Code
from capbench.plugins.versions.libraries import imported_libraries, versions_of
from capbench.plugins.versions.recorded import OURS
from capbench.runs.progress import in_notebook
from capbench.scenario.loading import Scenario
from capbench.scenario.overrides import is_setting_key
from capbench.scenario.policies import PolicyEntry
from capbench.scenario.setting import Setting
from capbench_tracking.credentials import redacted
from capbench_tracking.records import spelled_seeds
from capbench_tracking.store.location import RESULTS_FOLDER, Location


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
    if policy.settings:  # its label would also name its entries for other settings
        policy = replace(policy, listed=False, labelled=False)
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


_KNOWN = ("numpy", "numba", "ray")


def versions() -> dict[str, str]:
    """The versions in this process, which for a submitted job is on the cluster."""
    libraries = {name: metadata.version(name) for name in _KNOWN}
    return {"capbench": capbench.__version__, "python": platform.python_version(), **libraries}


def libraries(codes: Iterable[Code]) -> dict[str, str]:
    """The installed libraries that some plugins import, beyond those of `versions`."""
    modules = imported_libraries([source for code in codes for source in code.stored])
    return versions_of(set(modules) - {*_KNOWN, *OURS})


def _notebook() -> str | None:
    """Where a kernel's own command line would say nothing."""
    if not in_notebook():
        return None
    name = Path(os.environ.get("JPY_SESSION_NAME", "")).name
    return f"# run in the notebook {name}" if name else "# run in a notebook"


def _git(*arguments: str) -> str | None:
    try:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def origin() -> dict[str, str]:
    """The command, the time, and the git commit of the folder that it was typed in."""
    program = Path(sys.argv[0])
    is_ours = program.name == "capbench" or program.parts[-2:] == ("capbench", "__main__.py")
    words = ["capbench", *sys.argv[1:]] if is_ours else ["python", *sys.orig_argv[1:]]
    found = {
        "command": redacted(_notebook() or shlex.join(words)).encode(errors="replace").decode(),
        "requested": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    }
    if commit := _git("rev-parse", "HEAD"):
        changes = _git("status", "--porcelain", "--", ":/", f":!{RESULTS_FOLDER}")
        dirty = "unknown" if changes is None else str(bool(changes)).lower()
        found |= {"git_commit": commit, "git_dirty": dirty}
    return found
