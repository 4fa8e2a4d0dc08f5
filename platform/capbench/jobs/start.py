"""What a job runs first: it finds Ray's own Python, names what that lacks, and starts the run.

It is copied to the top of the job's folder, and must run on any Python with only its own library.
That is why its annotations are in quotes.
"""

import contextlib
import importlib.metadata
import json
import os
import re
import runpy
import socket
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

# These are files of the job's folder.
SCRIPT_FILE = "capbench_start.py"  # It is a copy of this file.
UNPACKER_FILE = "capbench_archives.py"  # It is a copy of `execution/archives.py`.
NEEDS_FILE = "needs.json"

# The shell's parent is a worker of Ray's, so there is a Python even if none is on the path.
COMMAND = f'"$(readlink /proc/$PPID/exe || echo python)" -u {SCRIPT_FILE}'


class JobNeeds(NamedTuple):
    """What a job needs in order to start. `NEEDS_FILE` has it as JSON."""

    least_python: str
    same_python: "str | None"  # It is the submitter's, if a class travels by value.
    least_versions: "dict[str, str]"  # Each package must be there, and should be this new.
    code_file: str  # This file of the job's folder is the zip of capbench and the plugins.


def python_version() -> str:
    """Return the version of this Python, as in `3.12`."""
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _rays_python() -> str:
    """Return the Python of the job's `--pip` environment, or else that of the raylet above us."""
    environment_folder = os.environ.get("VIRTUAL_ENV", "")
    if "/runtime_resources/" in environment_folder:
        return os.path.join(environment_folder, "bin", "python")
    pid = "self"
    with contextlib.suppress(OSError):  # The first process has no parent to read.
        while True:
            command_line = Path("/proc", pid, "cmdline").read_text(errors="replace")
            raylets_flag = re.search(r"--python_worker_command=(\S+)", command_line)
            if raylets_flag:
                return raylets_flag[1]
            pid = _parent_of(pid)
    return sys.executable


def _parent_of(pid: str) -> str:
    """Return a process's parent. Its `stat` begins `PID (NAME) STATE PARENT`, with any name."""
    after_name = Path("/proc", pid, "stat").read_text().rpartition(")")[2]
    return after_name.split()[1]


def _numbers_of(version: str) -> "list[int]":
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _refuse(cause: str) -> NoReturn:
    head = f"the head {socket.gethostname()}, with {sys.executable}"
    print(f"error: {head}, {cause}", file=sys.stderr)
    sys.exit(1)


def _check_python(needs: JobNeeds) -> None:
    python = python_version()
    if _numbers_of(python) < _numbers_of(needs.least_python):
        _refuse(f"has Python {python}, and capbench needs {needs.least_python} or later")
    if needs.same_python not in (None, python):
        _refuse(
            f"has Python {python}, which cannot load a class from Python {needs.same_python}. "
            "Put it in a file, and name that"
        )


def _check_packages(needs: JobNeeds) -> None:
    """Refuse the job if a package is missing, and warn of those that are too old."""
    missing = []
    too_old = []
    for package, least_version in needs.least_versions.items():
        try:
            version = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            missing.append(package)
            continue
        if _numbers_of(version) < _numbers_of(least_version):
            too_old.append(f"{package} {version} (needs {least_version})")
    if missing:
        flags = " ".join(f"--pip {package}" for package in missing)
        _refuse(f"lacks {', '.join(missing)}. Install that on every node, or submit with {flags}")
    if too_old:
        print(f"Too old on the head, so the job may fail: {', '.join(too_old)}.", file=sys.stderr)


def _main() -> None:
    is_on_rays_python = len(sys.argv) > 1
    if not is_on_rays_python:
        python = _rays_python()
        os.execv(python, [python, "-u", __file__, "again"])

    job_folder = Path(__file__).parent
    needs = JobNeeds(**json.loads((job_folder / NEEDS_FILE).read_text()))
    _check_python(needs)
    _check_packages(needs)
    # The code goes where the workers unpack it too, so it is compiled to bytecode only once.
    unpack = runpy.run_path(str(job_folder / UNPACKER_FILE))["unpack"]
    sys.path[0] = unpack((job_folder / needs.code_file).read_bytes())
    runpy.run_module("capbench.jobs.entrypoint", run_name="__main__")


if __name__ == "__main__":
    _main()
