"""Where a request's numbers came from."""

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
from capbench.plugins.versions.libraries import imported_by, versions_of
from capbench.runs.progress import in_notebook
from capbench_tracking.credentials import redacted
from capbench_tracking.store.location import RESULTS_FOLDER

_KNOWN = ("numpy", "numba", "ray")


def versions() -> dict[str, str]:
    """The versions in this process, which for a submitted job is on the cluster."""
    libraries = {name: metadata.version(name) for name in _KNOWN}
    return {"capbench": capbench.__version__, "python": platform.python_version(), **libraries}


def libraries(codes: Iterable[Code]) -> dict[str, str]:
    """The installed libraries that some plugins import, beyond those of `versions`."""
    return versions_of(
        imported_by([source for code in codes for source in code.stored]) - {*_KNOWN}
    )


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
