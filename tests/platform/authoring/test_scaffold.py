"""`new-policy`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import capbench
from commands import ROOT, Program, scenario, write


def test_a_new_policy_works_and_nothing_is_overwritten(cli):
    assert "capbench check-policy my_idea.py" in cli("new-policy", "my-idea").out
    assert "µs a round" in cli("check-policy", "my_idea.py").out
    write("my_idea.py", "mine")
    write("taken/notes.txt", "mine")
    assert "exists already" in cli("new-policy", "MyIdea", status=2).err
    assert "exists already" in cli("new-policy", "taken", "--package", status=2).err
    assert Path("my_idea.py").read_text() == "mine"
    assert os.listdir("taken") == ["notes.txt"]


@pytest.mark.parametrize("name", ["2fast", "random", "orch", "class", "numpy", "a.b"])
def test_a_name_that_would_not_work_is_refused(cli, name):
    cli("new-policy", name, status=2)
    assert os.listdir() == []


@pytest.mark.slow
def test_packages_are_installed_tested_and_ranked_beside_the_built_ins(cli, store, tmp_path):
    cli("new-policy", "my-idea", "--package")
    example = ROOT / "examples" / "packaged"
    pip_install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", "site"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip_install, *offline, "./my-idea", example], check=True)
    python_path = f"{tmp_path / 'site'}{os.pathsep}{os.environ['PYTHONPATH']}"

    run_pytest = ["-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider"]
    test_folders = ["my-idea/tests", example / "tests"]
    tests = Program(*run_pytest, *test_folders, python=True, PYTHONPATH=python_path).wait()
    assert "4 passed" in tests.out

    added = ["--policy", "my-idea", "--policy", "probe-down"]
    run = Program("run", scenario(), *added, "--no-trial-runs", PYTHONPATH=python_path).wait()
    assert "embedded Ray" in run.err
    ranked = capbench.load("tiny").leaderboard().dropna(subset="rank")
    assert set(ranked["policy"]) == {"my-idea", "probe-down", "pc-capul", "uniform"}
