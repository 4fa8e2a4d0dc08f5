"""`new-policy`, `check-policy` and `policies`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import capbench
from capbench.plugins import registry
from commands import ROOT, Program, plugin, scenario, write


def test_a_new_policy_works_and_nothing_is_overwritten(cli):
    assert "capbench check-policy my_idea.py" in cli("new-policy", "my-idea").out
    assert "µs a round" in cli("check-policy", "my_idea.py").out
    write("my_idea.py", "mine")
    write("taken/notes.txt", "mine")
    assert "exists already" in cli("new-policy", "MyIdea", status=2).err
    assert "exists already" in cli("new-policy", "taken", "--package", status=2).err
    assert (Path("my_idea.py").read_text(), os.listdir("taken")) == ("mine", ["notes.txt"])


@pytest.mark.parametrize("name", ["2fast", "random", "orch", "class", "numpy", "a.b"])
def test_a_name_that_would_not_work_is_refused(cli, name):
    cli("new-policy", name, status=2)
    assert os.listdir() == []


@pytest.mark.slow
def test_packages_are_installed_tested_and_ranked_beside_the_built_ins(cli, store, tmp_path):
    cli("new-policy", "my-idea", "--package")
    example = ROOT / "examples" / "packaged"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--quiet", "--target", "site", "./my-idea", example], check=True)
    path = f"{tmp_path / 'site'}{os.pathsep}{os.environ['PYTHONPATH']}"
    tests = [
        "-m",
        "pytest",
        "-c",
        os.devnull,
        "-p",
        "no:cacheprovider",
        "my-idea/tests",
        example / "tests",
    ]
    assert "4 passed" in Program(*tests, python=True, PYTHONPATH=path).wait().out
    added = ["--policy", "my-idea", "--policy", "probe-down"]
    done = Program("run", scenario(), *added, "--no-trial-runs", PYTHONPATH=path).wait()
    assert "embedded Ray" in done.err
    board = capbench.load("tiny").leaderboard()
    assert set(board.dropna(subset="rank")["policy"]) == {
        "my-idea",
        "probe-down",
        "pc-capul",
        "uniform",
    }


@pytest.mark.parametrize(
    ("parts", "check", "advice"),
    [
        ({}, "actions", r"fewer plays than arms.*3 plays, but only 2.*NotApplicable"),
        ({"select": "return [0 / self.problem.sigma] * self.problem.arms"}, "actions", "no noise"),
        (
            {"select": "return os.urandom(1)[0] % 2 * np.eye(self.problem.arms)[0]"},
            "seed",
            "self.rng",
        ),
        ({"select": "next(iter(()))"}, "actions", "seed 0, round 1: StopIteration"),
        ({"init": "np.random.seed(1); np.random.rand()"}, "seed", "global random"),
        (
            {"top": "SEEN = []", "init": "SEEN.append(1); self.level = len(SEEN) % 3 == 0"},
            "seed",
            "",
        ),
        ({"init": "self.capacity_bounds = lambda: ([2] * 3, [1] * 3)"}, "bounds", "lower ≤ upper"),
        ({"init": "self.capacity_bounds = lambda: [1, 2, 3]"}, "bounds", r"\(lower, upper\)"),
        (
            {"select": "self.settled = self.t > 5; self.level = int(self.t > 50)"},
            "settled",
            "settled in round 7 .* in round 51",
        ),
        ({"init": "raise capbench.NotApplicable('no')"}, "actions", "declined every"),
    ],
)
def test_each_failure_says_what_to_change(cli, parts, check, advice):
    plugin(**parts)
    assert f"FAIL  {check}" in cli("check-policy", "mine.py", status=1).out
    with pytest.raises(capbench.PolicyError, match=f"(?s)FAIL  {check}: .*{advice}"):
        capbench.check_policy("mine.py")


@pytest.fixture
def install(tmp_path, monkeypatch):
    def add(distribution, *points):
        info = f"site/{distribution}-1.0.dist-info"
        write(f"{info}/METADATA", f"Name: {distribution}\nVersion: 1.0\n")
        write(f"{info}/entry_points.txt", "\n".join(["[capbench.policies]", *points]))
        monkeypatch.syspath_prepend(tmp_path / "site")
        registry.installed.cache_clear()

    yield add
    registry.installed.cache_clear()


def test_a_broken_plugin_and_a_shared_name_stop_nothing_else(cli, install):
    write("site/fragile.py", "import no_such_library")
    plugin("site/first.py")
    plugin("site/second.py")
    install("one", "fragile = fragile:Mine", "twin = first:Mine")
    install("two", "Twin = second:Mine")
    listing = " ".join(cli("policies").out.split())
    assert "fragile broken: ModuleNotFoundError: No module named 'no_such_library'" in listing
    assert "parameters: level=1 source: first:Mine (one 1.0) another plugin has" in listing
    assert "parameters: delta=null, estimator=tight, priority=best-first" in listing
    assert listing.count("(a reconstruction)") == 3
    cli("validate", "quickstart")
    error = cli("run", "quickstart", "--policy", "twin", status=2).err
    assert "first:Mine (from one 1.0)" in error
    assert "second:Mine (from two 1.0)" in error
