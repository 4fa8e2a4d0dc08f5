"""Where a request's numbers came from: the command, the commit and the libraries."""

import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import capbench
from capbench.plugins.versions.code import Code
from capbench.plugins.versions.libraries import imported_libraries, versions_of
from capbench.plugins.versions.recorded import OURS
from capbench.runs.progress import in_notebook
from capbench_tracking.credentials import redacted
from capbench_tracking.store.location import RESULTS_FOLDER

ALWAYS_RECORDED = ("numpy", "numba", "ray")
"""The libraries whose versions every request has, whatever its plugins import."""


def versions() -> dict[str, str]:
    """Return the versions in this process, which for a submitted job is on the cluster."""
    libraries = {name: metadata.version(name) for name in ALWAYS_RECORDED}
    return {"capbench": capbench.__version__, "python": platform.python_version(), **libraries}


def libraries(codes: Iterable[Code]) -> dict[str, str]:
    """Return the versions of the other installed libraries that some plugins import."""
    modules = imported_libraries([source for code in codes for source in code.stored])
    return versions_of(set(modules) - {*ALWAYS_RECORDED, *OURS})


def origin() -> dict[str, str]:
    """Return the command, the time, and the git commit of the folder that it was typed in."""
    facts = {
        "command": redacted(_typed_command()).encode(errors="replace").decode(),
        "requested": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
    }
    commit = _git("rev-parse", "HEAD")
    if commit:
        changes = _git("status", "--porcelain", "--", ":/", f":!{RESULTS_FOLDER}")
        facts["git_commit"] = commit
        facts["git_dirty"] = "unknown" if changes is None else str(bool(changes)).lower()
    return facts


def _typed_command() -> str:
    if in_notebook():  # A kernel's own command line would say nothing.
        notebook = Path(os.environ.get("JPY_SESSION_NAME", "")).name
        return f"# run in the notebook {notebook}" if notebook else "# run in a notebook"
    program = Path(sys.argv[0])
    if program.name == "capbench" or program.parts[-2:] == ("capbench", "__main__.py"):
        return shlex.join(["capbench", *sys.argv[1:]])
    return shlex.join(["python", *sys.orig_argv[1:]])


def _git(*arguments: str) -> str | None:
    """Return what git prints, or None if it fails, as it does outside a repository."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        result = subprocess.run(command, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.decode(errors="replace").strip()
