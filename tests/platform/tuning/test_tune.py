"""`capbench tune`."""

import re
import signal
from pathlib import Path

import pytest
import yaml

import capbench
from commands import (
    QUICK,
    Program,
    all_runs,
    mlflow_client,
    numbers,
    plugin,
    scenario,
    until,
    write,
)

pytestmark = pytest.mark.usefixtures("store", "no_figures")

# Each of three arms takes 7 plays. So `level` has the regret 60·3·(7 − level) below 7, and half
# that for each play above.
WORLD = """horizon: 60
seeds: 3
instance: {capacity: [7, 7, 7], utility: [1.5, 1.5, 1.5], plays: 60, cost: 0.5, sigma: 1}
"""
MINE = "{name: mine.py, tune: {level: {integers: [2, 12]}}}"


def tunable(policies=MINE, path="s.yaml", **parts):
    plugin(Path(path).with_name("mine.py"), **parts)
    return write(path, f"{WORLD}policies: [{policies}]\n")


def winners(path="t.yaml"):
    return {p["label"]: p.get("params") for p in yaml.safe_load(Path(path).read_text())["policies"]}


def test_it_finds_the_best_writes_it_runs_it_and_says_how(cli, monkeypatch):
    Path("out").mkdir()
    path = tunable(f"{MINE}, uniform, orch, orch(delta=0.1)", "lab/s.yaml")
    said = cli("tune", path, "--budget", 20, "--tuning-seeds", 2, "-o", "out/t.yaml", *QUICK).out
    assert re.search(r"Mine +level=7 +0 +1,080 ", said)
    found = winners("out/t.yaml")
    assert list(found) == ["Mine (tuned)", "uniform", "orch (tuned)", "orch(delta=0.1)"]
    assert found["Mine (tuned)"] == {"level": 7}
    results = capbench.load()
    assert set(results.trials["policy"]) == set(found) and set(results.trials["seed"]) == {0, 1, 2}

    with mlflow_client() as client:
        (search,) = [r for r in all_runs(client, "tuning") if r.info.run_name == "tuning Mine"]
        assert [f.path for f in client.list_artifacts(search.info.run_id)] == ["tuning-Mine.png"]
        own = [
            r for r in all_runs(client, "candidate") if search.info.run_id in r.data.tags.values()
        ]
    tried = {int(r.data.params.get("params.level", 1)): r.data.metrics["regret"] for r in own}
    assert tried == {n: 180 * (7 - n) if n < 7 else 90 * (n - 7) for n in tried} and 1 in tried

    monkeypatch.chdir("out")
    at = ["--tracking-uri", "../capbench-results"]
    assert "Nothing to simulate" in cli("run", "t.yaml", *QUICK, *at).err
    page = re.sub("<[^>]+>", " ", Path(cli("report", *at).out.strip()).read_text())
    assert re.search(
        r"Mine \(tuned\) +{level: {integers: \[2, 12]}} +20 +1000000000..1000000001", page
    )
    assert "Not tuned by capbench: uniform, orch(delta=0.1)." in page


def test_the_defaults_are_a_candidate_and_one_that_fails_only_loses(cli):
    tunable(
        MINE.replace("mine.py", "mine.py(level=7)").replace("2, 12", "8, 12"),
        init="1 / (level - 9)",
    )
    done = cli("tune", "s.yaml", "--budget", 12, "-o", "t.yaml", *QUICK)
    assert winners() == {"Mine(level=7) (tuned)": {"level": 7}}
    assert "the defaults" in done.out and "candidates failed" in done.out
    assert "(level=9), seed 1000000000, in the constructor: ZeroDivisionError" in done.err


def test_the_score_is_relative_to_the_defaults_over_the_settings_that_a_policy_plays():
    plugin(init="if problem.cost == 0: raise capbench.NotApplicable('no')")
    keys = yaml.safe_load(WORLD) | {"sweep": {"cost": [0, 0.5, 1]}}
    mine = {"name": "mine.py", "tune": {"level": {"choice": [3]}}}
    results = capbench.tune(keys, policies=[mine], budget=2, backend="local", trial_runs=False)
    assert set(results.trials["params.level"]) == {3}
    with mlflow_client() as client:
        logged = [run.data.metrics for run in all_runs(client, "candidate")]
    assert sorted(metrics["regret"] for metrics in logged) == [(720 + 360) / 2, (1080 + 540) / 2]
    assert sorted(metrics["score"] for metrics in logged) == pytest.approx([2 / 3, 1])


@pytest.mark.parametrize(
    ("tune", "flags", "message"),
    [
        ("{level: {integers: [9, 2]}}", [], "4: policies[0].tune.level.integers: the range"),
        ("{level: {uniform: [1.5, 3]}}", [], "tune.level: must be a whole number, not 1.5"),
        ("{level: [1, 3]}", [], "must be one of {integers"),
        ("{levle: {integers: [1, 3]}}", [], "Did you mean 'level'"),
        ("{level: {loguniform: [0, 3]}}", [], "must start above 0"),
        ("{level: {choice: []}}", [], "must be a list"),
        ("{}", [], "no policy has ranges"),
        ("{level: {choice: [2]}}", ["--budget", 0], "--budget"),
        (
            "{level: {choice: [2]}}",
            ["--tuning-seeds", "2..9"],
            "overlap the scenario's own, in 2..2",
        ),
        ("{level: {choice: [2]}}", ["--tuning-seeds", "x"], "--tuning-seeds: cannot be"),
        ("{level: {choice: [2]}}", ["-o", "mine.py"], "was not written by tune"),
    ],
)
def test_bad_input_stores_nothing(cli, tune, flags, message):
    tunable(f"{{name: mine.py, tune: {tune}}}")
    output = [] if "-o" in flags else ["-o", "t.yaml"]
    assert message in cli("tune", "s.yaml", *output, *flags, "--tracking-uri", "new", status=2).err
    assert not Path("new").exists() and not Path("t.yaml").exists()


def test_a_range_that_a_built_in_does_not_take_is_refused(cli):
    scenario("[{name: orch, tune: {delta: {uniform: [0.1, 0.9]}}}]")
    assert "at most 0.5, not 0.9" in cli("validate", "tiny.yaml", status=2).err


def test_latest_has_this_runs_trials_alone():
    options = {"only": True, "backend": "local", "trial_runs": False}
    capbench.run(scenario(), policies="uniform", **options)
    results = capbench.run("tiny.yaml", policies="orch", **options)
    assert set(results.trials["policy"]) == {"uniform", "orch"}
    assert results.latest.trials["policy"].tolist() == ["orch"] * 4


@pytest.mark.slow
def test_the_winners_are_the_same_on_ray_and_after_a_kill_and_a_hang_only_loses(cli):
    gate = "while os.path.exists('hold') and len(os.listdir('seen')) > 3: time.sleep(0.05)"
    seen = "open(f'seen/{level}', 'a').write('x')"
    plugin(init=f"{gate}\n{seen}\nif level == 3 and 'HANG' in os.environ: time.sleep(9999)")
    write("hold", ""), Path("seen").mkdir()
    scenario(f"[{MINE.replace('12', '30')}, mp-se-sa]")
    flags = ["tune", "tiny.yaml", "--budget", 20, "--tuning-seeds", 3, "--no-trial-runs"]
    killed = Program(*flags, "-o", "t.yaml", "--backend", "local")
    until(lambda: len(list(Path("seen").iterdir())) > 3)
    killed.process.send_signal(signal.SIGKILL)
    killed.wait(-9)
    Path("hold").unlink()
    cli(*flags, "-o", "t.yaml")
    assert Path("seen/1").read_text().count("x") == 3 + 1  # the defaults were only checked
    cli(*flags, "-o", "local.yaml", "--backend", "local", "--project", "unbroken")
    assert winners() == winners("local.yaml") and winners()["mp-se-sa (tuned)"]
    assert numbers(capbench.load().trials) == numbers(capbench.load(project="unbroken").trials)

    scenario("[{name: mine.py, tune: {level: {choice: [2, 3]}}}]")
    said = Program(*flags, "-o", "t.yaml", "--project", "hangs", HANG="yes").wait()
    assert "passed the time limit" in said.err and winners() == {"Mine (tuned)": {"level": 2}}


def test_a_winner_takes_no_other_policys_label(cli):
    path = tunable(f"{MINE}, {{name: uniform, label: Mine (tuned)}}")
    assert (
        "two policies would be labelled" in cli("tune", path, "-o", "t.yaml", *QUICK, status=2).err
    )


def tried():
    with mlflow_client() as client:
        return sorted(
            int(r.data.params.get("params.level", 1)) for r in all_runs(client, "candidate")
        )


@pytest.mark.parametrize(
    ("values", "budget"), [(f"choice: {[*range(2, 14)]}", 13), ("integers: [1, 13]", 40)]
)
def test_a_budget_that_covers_a_finite_space_tries_all_of_it(cli, values, budget):
    tunable(f"{{name: mine.py, tune: {{level: {{{values}}}}}}}")
    cli("tune", "s.yaml", "--budget", budget, "--tuning-seeds", 1, "-o", "t.yaml", *QUICK)
    assert tried() == [*range(1, 14)] and winners() == {"Mine (tuned)": {"level": 7}}


def test_a_log_scale_on_an_int_searches_whole_numbers(cli):
    tunable("{name: mine.py, tune: {level: {loguniform: [1, 100000]}}}", select="return [0] * 3")
    cli("tune", "s.yaml", "--budget", 9, "--tuning-seeds", 1, "-o", "t.yaml", *QUICK)
    assert len(set(tried())) == 9 and sorted(tried())[4] < 5000  # evenly, it would be near 50,000


def test_a_candidate_wins_where_the_defaults_are_not_applicable(cli):
    tunable(init="if level == 1: raise capbench.NotApplicable('no')")
    cli("tune", "s.yaml", "--budget", 12, "--tuning-seeds", 1, "-o", "t.yaml", *QUICK)
    assert winners() == {"Mine (tuned)": {"level": 7}}


def test_a_search_without_a_winner_fails(cli):
    tunable(init="raise capbench.NotApplicable('no')")
    done = cli("tune", "s.yaml", "--budget", 3, "-o", "t.yaml", *QUICK, status=1)
    assert "Not tuned, since every candidate failed or was skipped: Mine." in done.err
