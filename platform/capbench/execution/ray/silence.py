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
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the user's folder
}


def private_folder() -> Path:
    """A folder for a Ray's sockets, whose paths must be short, and for its private home."""
    usual = tempfile.gettempdir()
    return Path(tempfile.mkdtemp(prefix="cb-", dir=usual if len(usual) < 20 else "/tmp"))


def embedded_environment(folder: Path) -> dict[str, str]:
    """What to set before Ray is imported.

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
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every listener on loopback
    }


def end_session(leader: int) -> None:
    """Kill every other process of the session that `leader` began, and wait until they are gone."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        alive = False
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid != os.getpid() and os.getsid(pid) == leader:
                    process = psutil.Process(pid)
                    alive |= process.status() != psutil.STATUS_ZOMBIE
                    process.kill()
        if not alive:
            return
        time.sleep(0.02)
