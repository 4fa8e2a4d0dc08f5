"""Once a policy has been edited and run, the rows of its earlier code are marked."""

import json
from pathlib import Path

import pytest

import capbench
from commands import (
    QUICK,
    all_runs,
    mlflow_client,
    plugin,
    scenario,
)

pytestmark = pytest.mark.usefixtures("no_figures")


def outdated_policies(cli):
    rows = cli("leaderboard", "--format", "json").json()
    return {row["policy"] for row in rows if row["outdated"]}


@pytest.mark.slow
def test_old_code_is_marked_in_every_format(cli, store):
    plugin()
    scenario("[uniform, mine.py]", "sweep: {cost: [0, 0.1]}")
    cli("run", "tiny.yaml", *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "mine.py(level=0)", *QUICK)
    assert outdated_policies(cli) == set()
    plugin(select="return [0, 0, self.level]")
    cli("run", "tiny.yaml", "--only", "--policy", "mine:Mine(level=3)", *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "uniform", *QUICK)
    assert outdated_policies(cli) == {"Mine", "Mine(level=0)"}

    commands = [["leaderboard"], ["leaderboard", "--overall"], ["compare", "Mine", "uniform"]]
    for format_name in ("table", "markdown", "latex"):
        for command in commands:
            text = cli(*command, "--format", format_name).out
            assert "Mine (old code)" in text
            assert "3) (old code)" not in text
    results = capbench.load()
    for table in (results.trials, results.rounds, results.arms, results.overall()):
        assert set(table["policy"][table["outdated"]]) == {"Mine", "Mine(level=0)"}
    assert results.compare("Mine", "uniform")["outdated_a"].all()
    legend = results.plot().legends[0]
    assert "Mine (old code)" in [text.get_text() for text in legend.get_texts()]
    assert "Mine (old code)" in Path(cli("report").out.strip()).read_text()
    with mlflow_client() as client:
        assert "Mine (old code)" in {run.info.run_name for run in all_runs(client, "entry")}

    plugin()
    cli("run", "tiny.yaml", *QUICK)
    assert outdated_policies(cli) == {"Mine(level=3)"}


def test_old_code_is_marked_in_a_request_of_the_first_release_too(cli, store):
    plugin()
    plugin("kept.py", name="Kept")
    cli("run", scenario("[mine.py, kept.py]"), *QUICK)
    path = next(store.rglob("request.json"))
    request = json.loads(path.read_text())
    for policy in request["policies"]:
        for later_field in ("origin", "source", "files", "converts"):
            del policy[later_field]
    path.write_text(json.dumps(request))
    with mlflow_client() as client:
        client.delete_tag(all_runs(client, "request")[0].info.run_id, "capbench.checksum")
    plugin(top="# edited")
    cli("run", scenario("[mine.py(level=2), kept.py(level=2)]"), *QUICK)
    board = capbench.load().leaderboard()
    assert len(board) == 4
    assert board["policy"][board["outdated"]].tolist() == ["Mine"]
