"""A request records the code and the command that it came from."""

import os
from pathlib import Path

from commands import (
    QUICK,
    all_runs,
    mlflow_client,
    plugin,
    scenario,
)
from trials_run import arguments_of


def test_provenance_has_the_commit_and_a_command_that_reproduces(cli, store):
    plugin()
    scenario("uniform")
    git = "git -c user.name=t -c user.email=t@example.org"
    assert os.system(f"git init -q . && git add *.py *.yaml && {git} commit -qm x") == 0
    flags = ["--policy", "mine.py(level=2)", "--seeds", "3,5", "--set", "capacity={choice: [2, 3]}"]
    cli("run", "tiny.yaml", *flags, *QUICK)
    with mlflow_client() as client:
        tags = all_runs(client, "request")[0].data.tags
    (branch,) = Path(".git/refs/heads").iterdir()
    assert tags["provenance.git_commit"] in branch.read_text()
    assert tags["provenance.git_dirty"] == "false"
    done = cli(*arguments_of(tags["provenance.reproduce"]), "--dry-run")
    assert done.out.count("0 to run, 2 stored") == 2
