"""A report's folder reproduces its numbers on another machine."""

import shutil
from pathlib import Path

import pytest

import capbench
from commands import (
    QUICK,
    ROOT,
    all_runs,
    mlflow_client,
    numbers,
    plugin,
    scenario,
    write,
)
from plugin_inputs import by_policy

pytestmark = pytest.mark.usefixtures("store", "no_figures")
WORLD = """
import capbench, amount
from pathlib import Path

def world(rng, horizon, *, gap: float = 1, sizes: Path = Path("sizes.txt")):
    capacity = [int(n) for n in sizes.read_text().split()]
    utility = [amount.N, gap + rng.random()]
    return capbench.Instance(capacity=capacity, utility=utility, plays=9, sigma=0.5)

def spread(trace):
    return trace.actions.std()
"""


def plugin_with_a_path(path="mine.py", **parts):
    """Write a policy whose parameter `level` is a path."""
    source = plugin(path, **parts).read_text()
    write(path, "from pathlib import Path\n" + source.replace("int = 1", "Path"))


def trials_as_csv(results):
    columns = ["setting", "setting_id", "version", "seed", "regret", "metrics.spread"]
    return results.trials.sort_values(columns)[columns].to_csv(index=False)


@pytest.mark.slow
def test_a_reports_folder_gives_the_same_numbers_elsewhere(
    cli, monkeypatch, empty_store, tmp_path_factory
):
    write("lab/amount.py", "N = 2")
    write("lab/worlds.py", WORLD)
    write("lab/sizes.txt", "3 4")
    plugin_with_a_path(
        "lab/deep/mine.py",
        top="import helper, scipy",
        init="self.level = helper.N + int(level.read_text())",
    )
    write("lab/deep/helper.py", "N = 1")
    write("lab/w.txt", "1")
    keys = "horizon: 40\nseeds: 3\nenvironment: worlds.py\nmetrics: worlds.py\n"
    keys += "sweep: {environment.gap: [1, 3]}\npolicies: [orch, deep/mine.py(level=w.txt)]"
    cli("run", write("lab/s.yaml", keys), *QUICK)
    write("lab/deep/helper.py", "N = 0")
    edited_policy = "lab/deep/mine.py(level=lab/w.txt) as new"
    cli("run", "lab/s.yaml", "--only", "--policy", edited_policy, *QUICK)
    shown = capbench.load(seeds=2)
    assert shown.replay("new", seed=1, setting="gap=3").regret > 0
    assert "capbench run reproduce" in Path(cli("report", "--seeds", 2).out.strip()).read_text()
    assert "scipy==" in Path("report/reproduce/requirements.txt").read_text()

    with mlflow_client() as client:  # the request's own artifacts reproduce it too
        newest = all_runs(client, "request")[0].info.run_id
        stored = Path(client.download_artifacts(newest, "", str(tmp_path_factory.mktemp("stored"))))
    assert "Nothing to simulate" in cli("run", stored / "scenario.yaml", *QUICK).err
    Path("lab/w.txt").unlink()
    assert "w.txt is not in the folder" in cli("report", "-o", "later").err

    elsewhere = Path(shutil.copytree("report", tmp_path_factory.mktemp("elsewhere") / "copy"))
    shutil.rmtree("lab")
    monkeypatch.chdir(elsewhere)
    shutil.copytree(empty_store, "capbench-results")
    cli("run", "reproduce", *QUICK)
    assert trials_as_csv(capbench.load()) == trials_as_csv(shown)
    assert len(shown.trials) == 2 * 3 * 2  # settings, policies and seeds


def test_a_store_of_the_first_release_replays_and_reproduces(cli, tmp_path, empty_store):
    shutil.unpack_archive(ROOT / "tests/release/2be22bb/store.tar.xz", tmp_path, filter="data")
    for path in Path().glob("*.py"):
        path.unlink()
    shown = capbench.load("fixture")
    assert shown.replay("=it's 策略", seed=1, setting="plays=6", trust=True).regret > 0
    cli("report", "fixture")
    other_store = ["--tracking-uri", shutil.copytree(empty_store, "elsewhere")]
    cli("run", "report/reproduce", *QUICK, *other_store, status=1)  # one of its policies fails
    assert numbers(capbench.load(tracking_uri="elsewhere").trials) == numbers(shown.trials)


def test_no_row_is_reproduced_with_another_rows_file(cli):
    plugin_with_a_path(init="self.level = int(level.read_text())", select="return [self.level] * 3")
    for level in (1, 2):
        write("level.txt", str(level))
        policy = f"mine.py(level=level.txt) as v{level}"
        cli("run", scenario("[uniform]"), "--policy", policy, *QUICK)
    write("level.txt", "1")
    assert "level.txt is not in the folder" in cli("report").err
    stored = by_policy("regret")
    cli("run", "report/reproduce", *QUICK, "--project", "again")
    again = by_policy("regret", project="again")
    assert again["v1 (old code)"] == stored["v1"]
    assert "v2" not in again
