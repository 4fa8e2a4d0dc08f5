"""Replaying a stored trial, and a report's folder that reproduces itself."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capbench
from bandits import stepped
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.simulation.simulator import run_trial
from capbench.simulation.timeline import Timeline
from capbench_tracking.plots.rendering import rendered
from commands import QUICK, ROOT, all_runs, mlflow_client, numbers, plugin, scenario, write

pytestmark = pytest.mark.usefixtures("store", "no_figures")
LOCAL = {"backend": "local", "trial_runs": False}
TWO = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "cost": 0.5, "sigma": 0.5}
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


@pytest.mark.parametrize("horizon", [50, 10**10])
def test_a_replay_by_hand(horizon):
    changes = [{"at": horizon // 2 + 1, "arm": 0, "capacity": 5}]
    keys = {"horizon": horizon, "seeds": 1, "instance": {**TWO, "changes": changes}}
    trial = capbench.run(keys, policies="uniform", **LOCAL).replay("uniform", seed=0)
    # [3, 3] wastes a play on arm 1. Later the best is [5, 1]: arm 0 lacks 2·3.5, and arm 1 gains 1.
    by_arm = np.array([0 + 7, 0.5 - 1]) * horizon / 2
    assert trial.timeline["regret_by_arm"][-1].tolist() == by_arm.tolist()
    assert trial.regret == by_arm.sum() and (trial.timeline["plays"] == 3).all()
    assert trial.timeline["capacity"][[0, -1]].tolist() == [[3, 2], [5, 2]]
    assert (trial.actions is None) == (horizon > 50) and len(trial.timeline["round"]) <= 2000


@settings(max_examples=12)
@given(seed=st.integers(0, 99), changing=st.booleans(), horizon=st.sampled_from([1, 90, 2500]))
def test_the_timeline_has_what_stepping_sees_and_changes_no_number(seed, changing, horizon):
    instance = capbench.Instance(**TWO, demand={"every": 7, "plays": [6, 5]} if changing else None)
    python, bounds = stepped("pc-capul"), []

    class Watched(python):
        def capacity_bounds(self):
            bounds.append(super().capacity_bounds())
            return bounds[-1]

    plain = capbench.simulate(Watched, instance, horizon=horizon, seed=seed, trace=True)
    for policy, trace in [(python, True), (python.__base__, True), (python.__base__, False)]:
        timeline = Timeline(horizon)
        trial = run_trial(
            maker(POLICY, policy, {}), instance, horizon, seed, trace=trace, timeline=timeline
        )
        found, at = timeline.columns(), timeline.rounds - 1
        assert trial.regret == plain.regret == found["regret"][-1]
        assert found["regret_by_arm"].sum(axis=1) == pytest.approx(found["regret"])
        spans = np.diff(at, prepend=-1)[:, None]
        assert (found["plays"] * spans).cumsum(axis=0) == pytest.approx(
            plain.actions.cumsum(axis=0)[at]
        )
        seen = np.array(bounds)[np.minimum(at, len(bounds) - 1)]
        assert (np.stack([found["lower"], found["upper"]], 1) == seen).all()


def test_replay_uses_the_stored_source_and_refuses_another_regret(cli):
    (
        plugin(select="return self.rng.integers(0, 3, 3)"),
        plugin("moody.py", init="self.level = int(os.path.exists('mine.py'))", name="M"),
    )
    cli("run", scenario("[mine.py, moody.py, orch]", "sweep: {cost: [0, 0.5]}"), *QUICK)
    Path("mine.py").unlink()
    stored = capbench.load().trials.query("policy == 'Mine' and seed == 3")["regret"].iloc[1]
    assert capbench.load().replay("Mine", seed=3, setting="cost=0.5").regret == stored

    def replay(policy, *flags, status=2):
        return cli("replay", "tiny", "--policy", policy, "-o", "f.pdf", *flags, status=status)

    assert "played again, seed 0" in replay("M", "--seed", 0, "--setting", "cost=0", status=1).err
    assert "as stored" in replay("orch", "--seed", 0, "--setting", "cost=0", status=0).out
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    assert "Name one of: cost=0; cost=0.5" in replay("orch", "--seed", 0).err
    assert "Its seeds are: 0..3" in replay("orch", "--seed", 9, "--setting", "cost=0").err
    assert "Did you mean 'orch'" in replay("orc", "--seed", 0).err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "changes", "policy", "panels"),
    [
        ("quickstart", {"arms": 200}, "pc-capul", 12 + 3),
        ("llm-serving/curves", {}, "uniform", None),
        ("worlds/delayed", {"environment.delay": 2}, "orch", 11),
    ],
)
@pytest.mark.slow
def test_the_figure_of_any_world(name, changes, policy, panels):
    results = capbench.run(
        name, policies=policy, only=True, seeds=1, set={**changes, "horizon": 30}, **LOCAL
    )
    trial = results.replay(policy, seed=0)
    assert rendered(figure := trial.plot(), "png")
    assert len(figure.axes) == (panels or 1 + trial.timeline["plays"].shape[1])


@pytest.mark.slow
def test_a_reports_folder_gives_the_same_numbers_elsewhere(
    cli, monkeypatch, empty_store, tmp_path_factory
):
    write("lab/amount.py", "N = 2"), write("lab/worlds.py", WORLD), write("lab/sizes.txt", "3 4")
    reads = plugin(
        "lab/deep/mine.py",
        top="import helper, scipy",
        init="self.level = helper.N + int(level.read_text())",
    )
    reads.write_text("from pathlib import Path\n" + reads.read_text().replace("int = 1", "Path"))
    write("lab/deep/helper.py", "N = 1"), write("lab/w.txt", "1")
    keys = "horizon: 40\nseeds: 3\nenvironment: worlds.py\nmetrics: worlds.py\n"
    keys += "sweep: {environment.gap: [1, 3]}\npolicies: [orch, deep/mine.py(level=w.txt)]"
    cli("run", write("lab/s.yaml", keys), *QUICK)
    write("lab/deep/helper.py", "N = 0")
    cli(
        "run",
        "lab/s.yaml",
        "--only",
        "--policy",
        "lab/deep/mine.py(level=lab/w.txt) as new",
        *QUICK,
    )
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
    (
        shutil.rmtree("lab"),
        monkeypatch.chdir(elsewhere),
        shutil.copytree(empty_store, "capbench-results"),
    )
    cli("run", "reproduce", *QUICK)
    columns = ["setting", "setting_id", "version", "seed", "regret", "metrics.spread"]
    again, first = (
        r.trials.sort_values(columns)[columns].to_csv(index=False) for r in (capbench.load(), shown)
    )
    assert again == first and first.count("\n") == 1 + 2 * 3 * 2


def test_a_store_of_the_first_release_replays_and_reproduces(cli, tmp_path, empty_store):
    shutil.unpack_archive(ROOT / "tests/release/2be22bb/store.tar.xz", tmp_path, filter="data")
    for path in Path().glob("*.py"):
        path.unlink()
    shown = capbench.load("fixture")
    assert shown.replay("=it's 策略", seed=1, setting="plays=6", trust=True).regret > 0
    cli("report", "fixture")
    at = ["--tracking-uri", shutil.copytree(empty_store, "elsewhere")]
    cli("run", "report/reproduce", *QUICK, *at, status=1)  # one of its policies fails
    assert numbers(capbench.load(tracking_uri="elsewhere").trials) == numbers(shown.trials)


def test_replay_finds_its_setting_in_a_list_of_any_order():
    points = [{"arms": arms, "horizon": horizon} for horizon in (20, 40) for arms in (3, 4)]
    instance = {"capacity": 5, "utility": 2, "plays": 45, "cost": 0.1, "sigma": 0.5}
    given = {"seeds": 1, "instance": instance, "settings": points, "policies": ["uniform"]}
    results = capbench.run(given, **LOCAL)
    assert results.replay("uniform", seed=0, setting="arms=4, horizon=20").regret == pytest.approx(
        50
    )


def test_no_row_is_reproduced_with_another_rows_file(cli):
    reads = plugin(init="self.level = int(level.read_text())", select="return [self.level] * 3")
    reads.write_text("from pathlib import Path\n" + reads.read_text().replace("int = 1", "Path"))
    for level in (1, 2):
        write("level.txt", str(level))
        cli(
            "run",
            scenario("[uniform]"),
            "--policy",
            f"mine.py(level=level.txt) as v{level}",
            *QUICK,
        )
    write("level.txt", "1")
    assert "level.txt is not in the folder" in cli("report").err
    stored = capbench.load().leaderboard().set_index("policy")["regret"]
    cli("run", "report/reproduce", *QUICK, "--project", "again")
    again = capbench.load(project="again").leaderboard().set_index("policy")["regret"]
    assert again["v1 (old code)"] == stored["v1"] and "v2" not in again
