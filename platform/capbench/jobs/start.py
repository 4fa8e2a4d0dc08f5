"""What a job runs first: it finds Ray's own Python, and names what that lacks.

It is copied to the top of the job's folder, and must run on any Python with only its own library.
"""

import contextlib
import importlib.metadata
import json
import os
import pathlib
import re
import runpy
import socket
import sys
from typing import Any

SCRIPT, UNPACKER, NEEDS = "capbench_start.py", "capbench_archives.py", "needs.json"
# The shell's parent is a worker of Ray's, so there is a Python even if none is on the path.
COMMAND = f'"$(readlink /proc/$PPID/exe || echo python)" -u {SCRIPT}'


def _rays_python() -> str:
    """That of the job's `--pip` environment, or else of the raylet above us."""
    environment = os.environ.get("VIRTUAL_ENV", "")
    if "/runtime_resources/" in environment:
        return os.path.join(environment, "bin", "python")
    pid = "self"
    with contextlib.suppress(OSError):
        while True:
            words = pathlib.Path("/proc", pid, "cmdline").read_text(errors="replace")
            if found := re.search(r"--python_worker_command=(\S+)", words):
                return found[1]
            pid = pathlib.Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[1]
    return sys.executable


def _numbers(version: str) -> "list[int]":
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _refuse(cause: str) -> None:
    print(
        f"error: the head {socket.gethostname()}, with {sys.executable}, {cause}", file=sys.stderr
    )
    sys.exit(1)


def _check(needs: "dict[str, Any]") -> None:
    python = "{}.{}".format(*sys.version_info)
    if _numbers(python) < _numbers(needs["least python"]):
        _refuse(f"has Python {python}, and capbench needs {needs['least python']} or later")
    if needs["same python"] not in (None, python):
        _refuse(
            f"has Python {python}, which cannot load a class from Python {needs['same python']}. "
            "Put it in a file, and name that"
        )
    lacking, old = [], []
    for name, least in needs["packages"].items():
        try:
            found = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            lacking.append(name)
        else:
            if _numbers(found) < _numbers(least):
                old.append(f"{name} {found} (needs {least})")
    if lacking:
        flags = " ".join(f"--pip {name}" for name in lacking)
        _refuse(f"lacks {', '.join(lacking)}. Install that on every node, or submit with {flags}")
    if old:
        print(f"Too old on the head, so the job may fail: {', '.join(old)}.", file=sys.stderr)


if __name__ == "__main__":
    if not sys.argv[1:]:
        python = _rays_python()
        os.execv(python, [python, "-u", __file__, "again"])
    _here = pathlib.Path(__file__).parent
    _needs = json.loads((_here / NEEDS).read_text())
    _check(_needs)
    # Where the workers unpack it too, so that it is compiled to bytecode only once.
    _unpack = runpy.run_path(str(_here / UNPACKER))["unpack"]
    sys.path[0] = _unpack((_here / _needs["code"]).read_bytes())
    runpy.run_module("capbench.jobs.entrypoint", run_name="__main__")
