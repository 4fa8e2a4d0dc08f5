"""The environment of a Ray that stays on this machine, and how to end all its processes."""

import os
import secrets
import site
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Under `uv run`, Ray would upload the user's folder.
}
"""The variables that keep any Ray from sending more than it is asked to."""

_LONGEST_TEMPORARY_FOLDER = 19  # In a longer one, the paths of Ray's sockets would not fit.
_END_SECONDS = 10


def private_folder() -> Path:
    """Make a folder for a Ray's sockets, whose paths must be short, and for its private home."""
    parent = tempfile.gettempdir()
    if len(parent) > _LONGEST_TEMPORARY_FOLDER:
        parent = "/tmp"
    return Path(tempfile.mkdtemp(prefix="cb-", dir=parent))


def embedded_environment(folder: Path) -> dict[str, str]:
    """Make a folder the home of an embedded Ray, and return what to set before Ray is imported.

    A Ray head asks cloud metadata addresses where it is, whatever its switches say, unless its home
    holds a bootstrap file. The private home also keeps Ray's token out of the user's.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **QUIET,
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This keeps every listener on loopback.
    }


def end_session(leader_pid: int) -> None:
    """Kill every other process of the session that a leader began, and wait until they are gone."""
    deadline = time.monotonic() + _END_SECONDS
    while time.monotonic() < deadline:
        any_was_alive = _kill_members(leader_pid)
        if not any_was_alive:
            return
        time.sleep(0.02)


def _kill_members(leader_pid: int) -> bool:
    """Kill the session's processes but this one, and return whether any was still alive."""
    any_was_alive = False
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == leader_pid:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    any_was_alive = True
                process.kill()
    return any_was_alive
