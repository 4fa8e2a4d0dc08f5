"""capbench installed outside the checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from commands import ROOT, users_environment, write

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, env=users_environment(), **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def installed(name, what):
    """A new virtual environment that sees our libraries, but not the checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", name)
    python = Path(name, "bin", "python").absolute()
    (site,) = Path(name).glob("lib/*/site-packages")
    ours = Path(sysconfig.get_paths()["purelib"])
    for library in ours.iterdir():
        if "capbench" not in library.name:
            (site / library.name).symlink_to(library)
    run(python, *PIP[1:], "install", *OFFLINE, what)
    assert str(site) in run(python, "-c", "import capbench; print(capbench.__file__)")
    return python.with_name("capbench")


@pytest.mark.slow
def test_quickstart_runs_from_a_wheel_and_from_a_git_url():
    for name in ("platform", "policies", "serving", "tracking", "scenarios"):
        shutil.copytree(ROOT / name, f"source/{name}", symlinks=True)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    git = ["git", "-C", "source", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "x"]):
        run(*git, *words)
    run(*PIP, "wheel", *OFFLINE, "./source")
    programs = [
        installed("from-wheel", next(Path().glob("*.whl"))),
        installed("from-git", f"git+{Path('source').resolve().as_uri()}"),
    ]
    shutil.rmtree("source")
    tables = []
    for place, program in enumerate(programs):
        folder = write(f"empty-{place}/.keep", "").parent
        tables.append(
            run(program, "run", "quickstart", "--no-trial-runs", cwd=folder).split("\n\n")[0]
        )
        assert os.path.getsize(folder / "capbench-results/plots/quickstart/regret.png")
        assert "Wrote" in run(program, "new-policy", "my-idea", "--package", cwd=folder)
    assert tables[0] == tables[1]
    assert "2  pc-capul " in tables[0]
