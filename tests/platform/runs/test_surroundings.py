"""What goes on around a run: other plugins, edits, and the user's own shell or program."""

import json
import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import capbench
from commands import (
    QUICK,
    Program,
    all_runs,
    mlflow_client,
    plugin,
    scenario,
    users_environment,
    write,
)

pytestmark = pytest.mark.usefixtures("no_figures")

LOCAL = {"backend": "local", "trial_runs": False}
MEDDLING = (
    "os.chdir('elsewhere'); np.seterr(all='raise'); os.environ['LEVEL'] = '7'; "
    "import warnings; warnings.simplefilter('error'); sys.setrecursionlimit(5000)"
)


@pytest.mark.parametrize("where", ["top", "init"])
def test_the_local_back_end_undoes_what_a_plugin_does_to_the_process(store, where):
    def surroundings():
        state = np.random.get_state()[1].tolist(), random.getstate(), sys.getrecursionlimit()
        return os.getcwd(), np.geterr(), dict(os.environ), list(warnings.filters), state

    write("level", "1"), write("elsewhere/level", "2")
    read = "self.level = int(os.environ.get('MORE', 0)) + int(np.loadtxt('level'))"
    own = f"{MEDDLING}\n{read}\nnp.random.seed(1)" if where == "init" else read
    plugin("a.py", top=MEDDLING if where == "top" else "", init=own, name="A")
    plugin("b.py", init=f"{read}; np.float64(1) / 0; assert 'LEVEL' not in os.environ", name="B")
    plugin("c.py", name="C")
    capbench.run(scenario("uniform"), **LOCAL)  # libraries add warning filters as they load
    before = surroundings()
    with warnings.catch_warnings(action="ignore"):
        path = scenario("[a.py, b.py, c.py, c.py(level=2)]")
        regret = capbench.run(path, **LOCAL).leaderboard().set_index("policy")["regret"]
    assert (regret["B"], regret["A"]) == (regret["C"], regret["C(level=2)"])
    assert surroundings() == before


def test_a_setup_that_a_plugin_does_once_holds_for_all_of_its_trials(store):
    once = "import functools\nsetup = functools.cache(lambda: os.environ.update(MORE='1'))"
    plugin(top=once, init="setup(); assert 'MORE' in os.environ")
    assert set(capbench.run(scenario("mine.py"), **LOCAL).trials["status"]) == {"ok"}
    assert "MORE" not in os.environ


@pytest.mark.parametrize(
    "parts",
    [
        {"select": "return np.random.default_rng().integers(0, 3, 3)"},
        {"top": "RNG = np.random.default_rng(0)", "select": "return RNG.integers(0, 3, 3)"},
        {"top": "SEEN = []", "init": "SEEN.append(1)", "select": "return [self.t > len(SEEN)] * 3"},
    ],
)
def test_a_plugin_whose_seed_does_not_fix_its_result_gets_a_warning(cli, store, parts):
    plugin(**parts)
    plugin("sound.py", select="return self.rng.integers(0, 3, 3)", name="Sound")
    said = cli("run", scenario("[mine.py, sound.py, orch]"), *QUICK).err
    assert said.count("is not reproducible") == said.count("Mine is not reproducible: seed 3") == 1
    assert len(capbench.load().trials) == 12


def test_a_run_plays_two_trials_beyond_those_that_it_stores(cli, store):
    plugin(init="open('played', 'a').write('x')")
    counts = []
    for seeds in (2, 5, 5):
        write("played", "")
        cli("run", scenario("mine.py"), "--seeds", seeds, *QUICK)
        counts.append(os.path.getsize("played"))
    assert counts == [2 + 2, 3 + 2, 0]


@pytest.mark.slow
def test_old_code_is_marked_in_every_format(cli, store):
    def marked():
        return {r["policy"] for r in cli("leaderboard", "--format", "json").json() if r["outdated"]}

    plugin(), scenario("[uniform, mine.py]", "sweep: {cost: [0, 0.1]}")
    cli("run", "tiny.yaml", *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "mine.py(level=0)", *QUICK)
    assert marked() == set()
    plugin(select="return [0, 0, self.level]")
    cli("run", "tiny.yaml", "--only", "--policy", "mine:Mine(level=3)", *QUICK)
    cli("run", "tiny.yaml", "--only", "--policy", "uniform", *QUICK)
    assert marked() == {"Mine", "Mine(level=0)"}

    for form in ("table", "markdown", "latex"):
        for command in (
            ["leaderboard"],
            ["leaderboard", "--overall"],
            ["compare", "Mine", "uniform"],
        ):
            text = cli(*command, "--format", form).out
            assert "Mine (old code)" in text and "3) (old code)" not in text
    results = capbench.load()
    for table in (results.trials, results.rounds, results.arms, results.overall()):
        assert set(table["policy"][table["outdated"]]) == {"Mine", "Mine(level=0)"}
    assert results.compare("Mine", "uniform")["outdated_a"].all()
    assert "Mine (old code)" in [text.get_text() for text in results.plot().legends[0].get_texts()]
    assert "Mine (old code)" in open(cli("report").out.strip()).read()  # noqa: SIM115
    with mlflow_client() as client:
        assert "Mine (old code)" in {run.info.run_name for run in all_runs(client, "entry")}

    plugin()
    cli("run", "tiny.yaml", *QUICK)
    assert marked() == {"Mine(level=3)"}


def test_old_code_is_marked_in_a_request_of_the_first_release_too(cli, store):
    plugin(), plugin("kept.py", name="Kept")
    cli("run", scenario("[mine.py, kept.py]"), *QUICK)
    path = next(store.rglob("request.json"))
    request = json.loads(path.read_text())
    for policy in request["policies"]:
        del policy["origin"], policy["source"], policy["files"], policy["converts"]
    path.write_text(json.dumps(request))
    with mlflow_client() as client:
        client.delete_tag(all_runs(client, "request")[0].info.run_id, "capbench.checksum")
    plugin(top="# edited")
    cli("run", scenario("[mine.py(level=2), kept.py(level=2)]"), *QUICK)
    board = capbench.load().leaderboard()
    assert (len(board), board["policy"][board["outdated"]].tolist()) == (4, ["Mine"])


@pytest.mark.slow
def test_a_back_end_for_plots_that_is_not_installed_stops_nothing(store):
    inline = {"MPLBACKEND": "not_installed"}
    assert "Plot: " in Program("run", scenario("uniform"), *QUICK, **inline).wait().out
    write("t.csv", "a,n,r\nx,1,1\nx,2,2\nx,4,2\n")
    columns = ["--arm-column", "a", "--plays-column", "n", "--reward-column", "r"]
    assert "Wrote" in Program("fit", "t.csv", *columns, "-o", "s.yaml", **inline).wait().err


@pytest.mark.parametrize("ending", [">&-", "2>&- >&- <&-", "| true"])
@pytest.mark.slow
def test_a_closed_standard_output_gives_no_traceback(store, ending):
    command = f"capbench run {scenario('uniform')} {' '.join(QUICK)} {ending}; capbench -h {ending}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, env=users_environment())
    assert (done.returncode, b"Traceback" in done.stderr, b"rror" in done.stderr) == (
        0,
        False,
        False,
    )
    assert len(capbench.load().trials) == 4


def test_a_sweep_from_python_takes_a_range_or_an_array(store):
    for values in (range(1, 3), np.arange(1, 3), (1, 2), pd.Series([1.0, 2.0])):
        policies = {"name": plugin(), "sweep": {"level": values}}
        changes = {"sweep.cost": values}
        results = capbench.run(
            scenario(), policies=policies, only=True, set=changes, seeds=1, **LOCAL
        )
        assert sorted(results.latest.trials[["setting", "policy"]].to_numpy().tolist()) == [
            [f"cost={cost}", f"Mine(level={level})"] for cost in (1, 2) for level in (1, 2)
        ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"policies": {"name": "orch", "sweep": {"delta": 1}}}, "policies.sweep.delta: must be"),
        ({"policies": {"name": "orch", "sweep": {"delta": range(10**15)}}}, "policies.sweep.delta"),
        ({"policies": "orch(delta=x)"}, "policies delta: must be a number"),
        ({"set": {"sweep.arms": 3}}, "set sweep.instance.arms: must be a list"),
        ({"set": {"sigam": 1}}, "set sigam: is not a key"),
        ({"only": True}, "only needs"),
        ({"cpus": 0}, "cpus: must be at least 1"),
        ({"backend": "local", "timeout": 1}, "backend local .* no timeout"),
        ({"address": "nonsense"}, "address must be"),
    ],
)
def test_messages_for_python_name_the_keyword(keywords, message):
    with pytest.raises(capbench.InputError, match=f"^{message}") as caught:
        capbench.run(scenario(), **keywords)
    assert "--" not in str(caught.value)


@pytest.mark.parametrize(
    "words",
    [
        "run tiny.yaml --tracking-uri a --tracking-uri=b",
        "run tiny.yaml --seeds 1 --seeds 2",
        "run tiny.yaml --trial-runs --no-trial-runs",
        "export -oa.csv --output b.csv",
        "jobs list --address http://127.0.0.1:1 --address http://127.0.0.1:2",
    ],
)
def test_a_flag_with_two_values_is_an_error(cli, words):
    scenario()
    assert "is given twice" in cli(*words.split(), status=2).err
    assert os.listdir() == ["tiny.yaml"]


def test_a_flag_may_be_repeated_with_one_value(cli):
    flags = [
        "--seeds",
        2,
        "--seeds=2",
        "--dry-run",
        "--dry-run",
        "--policy",
        "orch",
        "--policy",
        "cap-ts",
    ]
    assert cli("run", scenario(), *flags).out.endswith("8 trials would run.\n")
