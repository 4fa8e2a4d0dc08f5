"""`capbench run` and `capbench.run`, on the local back end."""

import io
import logging
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import capbench
from capbench import theory
from capbench.scenario.loading import Overrides, load_all
from commands import (
    QUICK,
    TINY,
    Program,
    all_runs,
    draw_of,
    mlflow_client,
    numbers,
    plugin,
    scenario,
    write,
)


def ran(done):
    return int((re.search(r"Running ([\d,]+) trial", done.err) or [0, "0"])[1].replace(",", ""))


def test_a_run_costs_only_the_trials_that_are_new(cli, store):
    first = cli("run", scenario(), *QUICK)
    assert (ran(first), first.notices) == (8, "Running 8 trials on this process.\n")
    assert first.out.endswith("Plot: capbench-results/plots/tiny/regret.png\nBrowse: capbench ui\n")
    assert (store / "plots/tiny/regret.png").read_bytes().startswith(b"\x89PNG")
    second = cli("run", "tiny.yaml")
    assert (second.notices, second.out) == (
        "Nothing to simulate: all 8 trials are stored.\n",
        first.out,
    )
    assert first.out.startswith(cli("leaderboard", "tiny.yaml").out)
    assert cli("run", "tiny.yaml", "--seeds", 6, "--dry-run").out.endswith("4 trials would run.\n")
    assert ran(cli("run", "tiny.yaml", "--seeds", 6, "--policy", "orch", *QUICK)) == 4 + 6
    assert ran(cli("run", "tiny.yaml", "--only", "--policy", "orch", "--force", *QUICK)) == 4
    assert len(capbench.load().trials) == 12


def test_stored_numbers_are_those_of_simulate(store):
    results = capbench.run(scenario("pc-capul"), backend="local", trial_runs=False, seeds="7..8")
    family = load_all(["tiny.yaml"], Overrides())[0].settings[0].family
    trial = capbench.simulate("pc-capul", family.instance(8), horizon=60, seed=8)
    row = results.trials.iloc[1]
    assert (row.seed, row.regret, row.convergence_time) == (8, trial.regret, trial.convergence_time)
    for stored, columns in ((results.rounds, trial.rounds), (results.arms, trial.arms)):
        found = stored[stored["seed"] == 8][list(columns)].astype(float)
        np.testing.assert_array_equal(found, np.column_stack(list(columns.values())))
    mean = results.rounds.groupby("round")["regret"].mean()
    assert results.plot().axes[0].lines[0].get_ydata() == pytest.approx(mean.to_numpy())


def test_quickstart_agrees_with_the_expected_figures(cli, store):
    cli("run", "quickstart", "--seeds", 200, "--backend", "local")
    board = capbench.load("quickstart").leaderboard().set_index("policy")
    expected = {
        "pc-capul": (33_900, 130),
        "pc-capul-old": (90_900, 1000),
        "uniform": (167_500, 1700),
    }
    expected |= {"mp-se-sa": (364_000, 6700), "orch": (1_929_000, 31_000)}
    assert list(board.index) == ["cap-ts", *expected]
    for policy, (mean, error) in expected.items():
        row = board.loc[policy]
        assert abs(row.regret - mean) <= 4 * np.hypot(error, (row.regret_high - row.regret) / 1.972)
    with mlflow_client() as client:
        assert all_runs(client, "trial") == []


def test_rounds_and_arms_are_kept_for_the_first_thousand_seeds(store):
    results = capbench.run(scenario("uniform"), backend="local", seeds=1100)
    assert (len(results.trials), results.rounds["seed"].max(), len(results.arms)) == (
        1100,
        999,
        3000,
    )
    assert results.plot().axes[0].get_title() == "1,000 of 1,100 seeds"


def test_a_plain_client_finds_entries_trials_and_requests(cli, store):
    text = plugin().read_text() + "    def diagnostics(self): return {'t': self.t, 'a,b': 1}\n"
    write("mine.py", text)
    cli("run", scenario("[pc-capul, mine.py]"), "--backend", "local")
    results = capbench.load()
    board, trials = results.leaderboard().set_index("policy"), results.trials
    assert board.loc["Mine", "diagnostics.t"] == trials["diagnostics.t"].max() == 60
    with mlflow_client() as client:

        def files(run, folder=None):
            return {file.path for file in client.list_artifacts(run.info.run_id, folder)}

        entries = {run.info.run_name: run for run in all_runs(client, "entry")}
        entry, mine = entries["pc-capul"], entries["Mine"]
        assert entry.data.params["params.estimator"] == "tight"
        for metric in ("regret", "convergence_time", "rank"):
            assert entry.data.metrics[metric] == board.loc["pc-capul", metric]
        curve = client.get_metric_history(entry.info.run_id, "regret_curve/seeds_0-3")
        assert (curve[-1].step, curve[-1].value) == (
            60,
            pytest.approx(entry.data.metrics["regret"]),
        )
        instances = map(
            load_all(["tiny.yaml"], Overrides())[0].settings[0].family.instance, range(4)
        )
        bound = np.mean([theory.theorem_5(instance, 60) for instance in instances])
        assert entry.data.metrics["theory.theorem_5"] == pytest.approx(bound)
        assert files(entry) == {"trials", "rounds", "arms"}
        for key in ("capbench", "python", "numpy", "numba", "ray", "command"):
            assert entry.data.tags[f"provenance.{key}"]
        assert "convergence_time" not in mine.data.metrics
        assert (mine.data.metrics["diagnostics.t"], files(mine, "source")) == (
            60,
            {"source/mine.py"},
        )

        nested = [r for r in all_runs(client, "trial") if r.data.params["policy"] == "pc-capul"]
        assert {run.data.tags["mlflow.parentRunId"] for run in nested} == {entry.info.run_id}
        for run, row in zip(
            sorted(nested, key=lambda run: run.data.params["seed"]),
            trials[trials["policy"] == "pc-capul"].itertuples(),
            strict=True,
        ):
            assert run.data.metrics["regret"] == row.regret
            time = run.data.metrics.get("convergence_time")
            assert time == (row.convergence_time if row.converged else None)
            assert files(run) == {"arms.csv", "rounds.csv"}
        arms = pd.read_csv(client.download_artifacts(nested[0].info.run_id, "arms.csv", "."))
        assert {"capacity", "convergence_time"} <= set(arms) and len(arms) == 3

        (request,) = all_runs(client, "request")
        assert files(request, "plots") == {
            f"plots/{n}.png" for n in ("regret", "bounds", "converged")
        }
        assert {"scenario.yaml", "leaderboard.json", "report.html"} <= files(request)
        resolved = client.download_artifacts(request.info.run_id, "scenario.yaml", ".")
        assert {run.info.status for run in all_runs(client)} == {"FINISHED"}
    assert ran(cli("run", resolved)) == 0
    with mlflow_client() as client:
        assert len(all_runs(client, "trial")) == 8


def test_editing_a_plugin_reruns_it_alone_and_reverting_reruns_nothing(cli, store):
    def run(policies="[uniform, mine.py]"):
        count = ran(cli("run", scenario(policies), *QUICK))
        board = capbench.load().leaderboard()
        return count, dict(zip(board["policy"], board["regret"], strict=True))

    plugin(top="import amount", init="self.level = amount.N")
    write("amount.py", "N = 1")
    count, first = run()
    write("amount.py", "N = 2")
    edited_count, edited = run()
    assert (count, edited_count) == (8, 4)
    assert edited["Mine"] < first["Mine"]
    write("amount.py", "N = 1")
    assert run("[mine.py, uniform]") == (0, first)
    twice = "[{name: mine.py, label: a}, {name: mine.py, label: b}]"
    assert run(twice) == (0, {"a": first["Mine"], "b": first["Mine"], "uniform": first["uniform"]})
    assert capbench.load().leaderboard()["place"].tolist() == [1, 2, 2]


# The test reaches into the policy's process, as nothing outside it could.
UNSEEN = f"if self.draw == {draw_of(1)}: self.level = sys.level"


def test_force_replaces_the_numbers_and_gives_a_changed_curve_a_new_key(cli, store, monkeypatch):
    plugin(init=UNSEEN)
    for level in (1, 2):
        monkeypatch.setattr("sys.level", level, raising=False)
        cli("run", scenario("mine.py"), "--force", *QUICK)
    with mlflow_client() as client:
        metrics = all_runs(client, "entry")[0].data.metrics
    assert metrics["regret"] == capbench.load().leaderboard()["regret"].item()
    assert metrics["regret_curve/seeds_0-3_v2"] == pytest.approx(metrics["regret"])
    assert metrics["regret_curve/seeds_0-3"] > metrics["regret"]


def test_a_forced_trial_that_fails_keeps_its_earlier_result_and_says_so(cli, store, monkeypatch):
    plugin(init=UNSEEN)
    monkeypatch.setattr("sys.level", 1, raising=False)
    cli("run", scenario("mine.py"), *QUICK)
    monkeypatch.setattr("sys.level", 99)
    assert "those earlier results" in cli("run", "tiny.yaml", "--force", *QUICK, status=1).err


def test_two_files_of_one_name_each_give_their_own_board(cli, store):
    for folder, cost in (("cheap", 0), ("dear", 1)):
        cli("run", scenario("uniform", f"sweep: {{cost: [{cost}]}}", f"{folder}/s.yaml"), *QUICK)
    names = [
        capbench.load(given).leaderboard()["setting"].item() for given in ("cheap/s.yaml", "s")
    ]
    assert names == ["cost=0", "cost=1"]
    assert "Give --format" in cli("export", "-o", "trials.xlsx", status=2).err


def test_a_terminal_gets_a_progress_bar_with_the_time_left(cli, store, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert re.search(
        r"trials .*━.* 8/8.* 0:00:00 left",
        cli("run", scenario(), *QUICK).err.replace("\x1b[32m", ""),
    )


def test_editing_a_scenario_never_mixes_old_and_new_results(cli, store):
    cli("run", scenario("uniform"), *QUICK)
    old = capbench.load().trials
    write("tiny.yaml", TINY.replace("cost: 0.1", "cost: 0.2") + "policies: uniform")
    assert ran(cli("run", "tiny.yaml", *QUICK)) == 4
    new, both = capbench.load().trials, capbench.load(all=True).leaderboard()
    assert len(new) == 4 and not set(new["regret"]) & set(old["regret"])
    assert both["rank"].tolist() == [1, 1] and both["setting"].nunique() == 2


def test_a_failure_is_shown_once_and_can_be_replayed(cli, store, monkeypatch):
    bad = f"self.t == 3 and self.draw in ({draw_of(1)}, {draw_of(2)})"
    select = (
        f"if {bad}: raise KeyError(self.draw)\nif self.draw == {draw_of(3)}: return [1, 0.5, 1]"
    )
    plugin(select=select)
    scenario("uniform", "sweep: {cost: [0.3]}")
    done = cli("run", "tiny.yaml", "--policy", "mine.py(level=2)", *QUICK, status=1)
    assert done.err.count("Traceback") == 1
    assert f"tiny (cost=0.3), seed 1, round 3: KeyError: {draw_of(1)}" in done.err
    assert "seed 3, round 1: select() returned 0.5 for arm 1" in done.err
    assert done.err.count('mine.py", line') == 2 and "simulator.py" not in done.err
    trials = capbench.load().trials
    assert trials["status"].tolist() == ["ok"] * 5 + ["failed"] * 3
    assert "Mine(level=2) is not ranked: 3 of 4 failed" in done.out

    command = shlex.split(re.search(r"debugger:\n +(.*)", done.err)[1])
    monkeypatch.setattr(sys, "stdin", io.StringIO("p self.t * 1111, self.level\nq\n"))
    assert "(3333, 2)" in cli(*command[1:], status=1).out
    assert numbers(capbench.load().trials) == numbers(trials)
    assert ran(cli("run", "tiny.yaml", "--policy", "mine.py(level=2)", *QUICK, status=1)) == 3


def test_quitting_at_a_breakpoint_stops_the_run(cli, store):
    plugin(select="import bdb; raise bdb.BdbQuit")
    assert "failed" not in cli("run", scenario("mine.py"), *QUICK, status=130).err


def test_a_skipped_trial_is_no_failure_and_is_not_run_again(cli, store):
    done = cli("run", scenario(), "--set", "plays=4", *QUICK)
    assert "pc-capul is not ranked: 4 of 4 skipped: needs scarce capacity" in done.out
    assert ran(cli("run", "tiny.yaml", "--set", "plays=4", *QUICK)) == 0


def test_a_trial_cannot_change_the_parameters_of_the_next(store):
    class Greedy(capbench.Policy):
        def __init__(self, problem, rng, *, seen=()):
            super().__init__(problem, rng)
            seen.append(1)
            self.diagnostics = lambda: {"seen": len(seen)}

        def select(self):
            return [0, 0, 0]

        def update(self, action, reward):
            pass

    policy = {"name": Greedy, "params": {"seen": []}}
    results = capbench.run(
        scenario(), policies=policy, only=True, backend="local", trial_runs=False
    )
    assert results.trials["diagnostics.seen"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "sigma=-1"], "--set instance.sigma: must be at least 0"),
        (["--set", "sigam=1"], "Did you mean 'sigma'"),
        (["--policy", "orch(delta=x)"], "--policy delta: must be a number"),
        (["--seeds", "many"], "seeds: cannot be 'many'"),
        (["--backend", "local", "--timeout", "5"], "takes no --timeout"),
        (["--cpus", "0"], "--cpus: must be at least 1"),
        (["--address", "http://127.0.0.1:8265"], "use `capbench submit`"),
        (["bad.yaml"], "bad.yaml:9: instance.sigma: must be at least 0, not -1"),
    ],
)
def test_bad_input_stops_everything_before_anything_is_stored(cli, flags, message):
    write("bad.yaml", TINY.replace("0.5", "-1") + "policies: uniform")
    done = cli("run", scenario(), *flags, status=2)
    assert message in done.err and "Traceback" not in done.err
    assert sorted(os.listdir()) == ["bad.yaml", "tiny.yaml"]


def test_the_callers_mlflow_logging_and_environment_are_left_alone(store):
    def state():
        loggers = map(logging.getLogger, ("", "mlflow", "alembic", "sqlalchemy.engine", "urllib3"))
        return [(log.level, log.handlers[:], log.propagate) for log in loggers], dict(os.environ)

    import mlflow

    before = state(), mlflow.get_tracking_uri()
    capbench.run(scenario("uniform"), backend="local")
    assert (state(), mlflow.get_tracking_uri()) == before
    assert mlflow.active_run() is None


def test_provenance_has_the_commit_and_a_command_that_reproduces(cli, store):
    plugin(), scenario("uniform")
    git = "git -c user.name=t -c user.email=t@example.org"
    assert os.system(f"git init -q . && git add *.py *.yaml && {git} commit -qm x") == 0
    flags = ["--policy", "mine.py(level=2)", "--seeds", "3,5", "--set", "capacity={choice: [2, 3]}"]
    cli("run", "tiny.yaml", *flags, *QUICK)
    with mlflow_client() as client:
        tags = all_runs(client, "request")[0].data.tags
    assert (
        tags["provenance.git_commit"] in Path(next(Path(".git/refs/heads").iterdir())).read_text()
    )
    assert tags["provenance.git_dirty"] == "false"
    done = cli(*shlex.split(tags["provenance.reproduce"])[1:], "--dry-run")
    assert done.out.count("0 to run, 2 stored") == 2


def test_help_and_validate_import_neither_ray_nor_mlflow():
    def imported(*arguments):
        done = Program("-X", "importtime", "-m", "capbench", *arguments, python=True).wait()
        return {line.split("|")[-1].strip() for line in done.err.splitlines()}

    assert not {"numpy", "ray", "mlflow"} & imported("--help")
    assert not {"pandas", "ray", "mlflow"} & imported("validate", "paper")


def test_scenarios_and_validate(cli):
    assert "paper/arms " in cli("scenarios").out
    write("copy.yaml", cli("scenarios", "paper/arms").out)
    done = cli("validate", write("empty.yaml", ""), "copy.yaml", status=2)
    assert done.out == "copy: ok, 4 settings, 6 policies, 20 seeds, 480 trials\n"
    assert "empty.yaml:1: is empty" in done.err
