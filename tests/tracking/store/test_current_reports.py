"""The report that MLflow's board links to, and what a report says will reproduce it."""

import re
import shutil
from pathlib import Path

import pytest

import capbench
from commands import QUICK, mlflow_client, scenario

pytestmark = pytest.mark.usefixtures("store")


def linked_file(name):
    """Return a file of the request whose report the tester's board links to."""
    with mlflow_client() as client:
        board = client.get_experiment_by_name("tiny leaderboard (tester)")
        (run_id,) = re.findall(r"runs/(\w+)/artifacts/report", board.tags["mlflow.note.content"])
        return Path(client.download_artifacts(run_id, name)).read_text()


def test_the_linked_report_follows_forget(cli, store):
    cli("run", scenario("[uniform, orch]"), *QUICK)
    assert "orch" in linked_file("report.html")
    cli("forget", "orch")
    for name in ("report.html", "leaderboard.csv", "leaderboard.json"):
        assert "orch" not in linked_file(name)
        assert "uniform" in linked_file(name)
    cli("forget", "uniform")
    (report,) = store.rglob("report.html")
    assert "uniform" not in report.read_text()
    assert not list(report.parent.rglob("*.png"))


def test_the_linked_report_follows_merge(cli, empty_store, monkeypatch):
    cli("run", scenario("uniform"), *QUICK)
    with monkeypatch.context() as bob:
        bob.setenv("CAPBENCH_OWNER", "bob")
        cli("run", scenario("orch"), *QUICK, "--tracking-uri", shutil.copytree(empty_store, "bob"))
    assert "orch" not in linked_file("report.html")
    cli("merge", "bob")
    assert "orch" in linked_file("report.html")


@pytest.fixture
def reproduced(cli, empty_store):
    """Return a function that writes a report, and gives the board of its folder `reproduce`."""

    def reproduce(*flags):
        cli("report", *flags)
        elsewhere = shutil.copytree(empty_store, "elsewhere")
        cli("run", "report/reproduce", *QUICK, "--tracking-uri", elsewhere)
        return capbench.load(tracking_uri=elsewhere).leaderboard()

    return reproduce


def same(one, other, *more):
    columns = ["setting", "policy", "place", "seeds", "regret", *more]
    return one[columns].to_csv(index=False) == other[columns].to_csv(index=False)


@pytest.mark.parametrize("metric", ["moves", pytest.param("value", marks=pytest.mark.slow)])
def test_the_folder_ranks_by_the_reports_measure_and_direction(cli, reproduced, metric):
    cli("run", scenario("[uniform, orch]", "metrics: {name: moves, better: higher}"), *QUICK)
    shown = capbench.load(metric=metric, seeds=3).leaderboard()
    assert shown["metric_mean"].is_monotonic_decreasing
    assert same(reproduced("--metric", metric, "--seeds", 3), shown, "metric", "metric_mean")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "selection"),
    [([], {}), (["--latest"], {"latest": True}), (["--policy", "orch"], {"policies": ["orch"]})],
)
def test_the_folder_plays_a_row_only_on_the_settings_that_show_it(
    cli, reproduced, flags, selection
):
    cli("run", scenario("orch", "sweep: {cost: [0]}"), *QUICK)
    cli("run", scenario("uniform", "sweep: {cost: [0, 0.5]}"), *QUICK)
    assert same(reproduced(*flags), capbench.load(**selection).leaderboard())


@pytest.mark.slow
def test_a_report_names_the_rows_that_its_commands_cannot_give(cli):
    cli("run", scenario("[{name: orch, label: dropped}, pc-capul]"), *QUICK)
    cli("run", scenario("uniform"), *QUICK)
    page = Path(cli("report").out.strip()).read_text()
    assert "file has lost since: dropped on default." in page
    assert "lack trials" not in page
    done = cli("report", "--seeds", 5)
    assert "These rows lack trials or measures here" in done.err
    assert Path(done.out.strip()).read_text().count("These rows lack trials") == 2
