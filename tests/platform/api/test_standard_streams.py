"""A command whose reader has gone, as after `| head`, stores everything and keeps its status."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import capbench
from commands import QUICK, all_runs, mlflow_client, plugin, scenario, users_environment

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store")]


def status_of(*arguments, errors_too=True):
    """Run a command into a pipe whose reader is gone before the first byte."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = ["capbench", *map(str, arguments)]
        errors = pipe if errors_too else subprocess.DEVNULL
        process = subprocess.run(command, stdout=pipe, stderr=errors, env=users_environment())
    return process.returncode


def rows_in_mlflow():
    with mlflow_client() as client:
        return {run.data.params["policy"] for run in all_runs(client, "row")}


@pytest.mark.parametrize("errors_too", [False, True])
def test_a_run(store, errors_too):
    plugin(init="print('hello')")
    command = ["run", scenario("[uniform, mine.py]"), "--backend", "local"]
    assert status_of(*command, errors_too=errors_too) == 0
    assert list(capbench.load().trials["status"]) == ["ok"] * 8
    assert len(list(store.rglob("report.html"))) == 1
    assert len(rows_in_mlflow()) == 2
    with mlflow_client() as client:
        assert len(all_runs(client, "trial")) == 8


def test_failures_keep_their_status():
    plugin(init="1 / 0")
    assert status_of("run", scenario("[mine.py, uniform]"), *QUICK) == 1
    assert list(capbench.load(policies=["uniform"]).trials["status"]) == ["ok"] * 4
    assert status_of("run", "nowhere.yaml") == 2


def test_tune_merge_and_forget(empty_store):
    other_store = ["--tracking-uri", shutil.copytree(empty_store, "theirs")]
    tune = ["tune", scenario("[orch, uniform]"), "--budget", 2, "-o", "tuned.yaml", *QUICK]
    assert status_of(*tune, *other_store) == 0
    assert Path("tuned.yaml").exists()
    assert status_of("merge", "theirs") == 0
    assert rows_in_mlflow() == {"orch", "uniform"}
    assert status_of("forget", "uniform") == 0
    assert rows_in_mlflow() == {"orch"}
