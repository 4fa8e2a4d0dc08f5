"""A stored trial of a user's plugin counts only while all that it read is the same."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import capbench
from commands import QUICK, Program, all_runs, draw_of, mlflow_client, plugin, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store", "no_figures")]
LOCAL = {"backend": "local", "trial_runs": False}

# Each of three arms takes 7 plays, and a play nets 1. So `level` has the regret 180·(7 − level).
INSTANCE = "{capacity: [7, 7, 7], utility: [1.5, 1.5, 1.5], plays: 60, cost: 0.5, sigma: 1}"
WORLD = """
import os
import capbench

class World(capbench.Environment):
    def __init__(self, rng, horizon):
        self.problem = capbench.Problem(arms=3, plays=9, horizon=horizon, sigma=1)
        self.best = float(os.environ.get("BEST", 10))
        self.rng, self.sigma = rng, float(os.environ.get("SIGMA", 1))

    def step(self, action):
        reward = action + self.sigma * self.rng.standard_normal(3)
        return capbench.Step(reward=reward, value=action.sum(), best_value=self.best)
"""


def scenario(policies="[mine.py, uniform]", more=f"instance: {INSTANCE}"):
    return write("s.yaml", f"horizon: 60\nseeds: 3\npolicies: {policies}\n{more}")


def regrets(column="regret", **selection):
    return capbench.load(**selection).leaderboard().set_index("policy")[column].to_dict()


def library(value, version="1.0"):
    write("site-packages/knobs/__init__.py", f"LEVEL = {value}")
    about = f"Metadata-Version: 2.1\nName: knob-set\nVersion: {version}\n"
    write("site-packages/knob_set-0.dist-info/METADATA", about)
    write("site-packages/knob_set-0.dist-info/top_level.txt", "knobs")
    write("site-packages/knob_set-0.dist-info/RECORD", f"knobs/__init__.py,sha256={value},9")
    sys.modules.pop("knobs", None)


def text_file(level, _=None):
    write("w.txt", str(level))


def parquet(level, path):
    Path(path).parent.mkdir(exist_ok=True)
    pd.DataFrame({"n": [level]}).to_parquet(path)


def marker_files(level, _):
    shutil.rmtree("marks", ignore_errors=True)
    for number in range(level):
        write(f"marks/{number}", "")


def link(level, _):
    write(f"{level}/w.txt", str(level))
    Path("latest").unlink(missing_ok=True)
    Path("latest").symlink_to(str(level))


def database(level, _=None):
    Path("w.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("w.db")) as connection:
        connection.execute(f"PRAGMA user_version = {level}")


def variable(level, monkeypatch):
    monkeypatch.setenv("KNOB", str(level))


# For each: the top of the plugin's file, the expression for its level, and what sets that level.
SEEN = {
    "a text file": ("", "int(open('w.txt').read())", text_file),
    "an array beside it, on import": (
        "W = np.load(os.path.join(os.path.dirname(__file__), 'w.npy'))",
        "int(W)",
        lambda level, _: np.save("w.npy", level),
    ),
    "a file that it keeps": (
        "import functools\nread = functools.cache(lambda: int(np.loadtxt('w.txt')))",
        "read()",
        text_file,
    ),
    "Parquet": (
        "import pandas",
        "pandas.read_parquet('w.parquet')['n'][0]",
        lambda level, _: parquet(level, "w.parquet"),
    ),
    "a folder of Parquet": (
        "import pandas",
        "pandas.read_parquet('data')['n'][0]",
        lambda level, _: parquet(level, "data/0.parquet"),
    ),
    "a listing": ("import glob", "len(glob.glob('marks/*'))", marker_files),
    "a file's presence": ("", "5 if os.path.exists('marks/4') else 2", marker_files),
    "a file's size": ("", "os.path.getsize('w.txt')", lambda n, _: sized_file(n)),
    "an entry's size": (
        "",
        "sum(entry.stat().st_size for entry in os.scandir('sized'))",
        lambda level, _: sized_file(level, "sized/w.txt"),
    ),
    "a file behind a link": (
        "from pathlib import Path",
        "int(Path('latest/w.txt').resolve().read_text())",
        link,
    ),
    "a link's target": ("", "int(os.readlink('latest'))", link),
    "a variable": ("", "int(os.environ['KNOB'])", variable),
    "a module by its path": (
        "import runpy",
        "runpy.run_path('settings.txt')['LEVEL']",
        lambda level, _: write("settings.txt", f"LEVEL = {level}"),
    ),
    "a library that it vouches for": (
        "import knobs\ncapbench.reads_only()",
        "knobs.LEVEL",
        lambda level, _: library(level),
    ),
    "a database that it names": (
        "import sqlite3\ncapbench.reads_only('w.db')",
        "sqlite3.connect('w.db').execute('PRAGMA user_version').fetchone()[0]",
        database,
    ),
}
UNSEEN = {
    "uses the library knobs": ("import knobs", "knobs.LEVEL", lambda level, _: library(level)),
    "uses the library pyarrow": (
        "import pyarrow.parquet as pq",
        "pq.read_table('w.parquet')['n'][0].as_py()",
        lambda level, _: parquet(level, "w.parquet"),
    ),
    "opens a database": (
        "import sqlite3",
        "sqlite3.connect('w.db').execute('PRAGMA user_version').fetchone()[0]",
        database,
    ),
    "starts a program": (
        "import subprocess",
        "int(subprocess.check_output(['cat', 'w.txt']))",
        text_file,
    ),
    "starts a thread": (
        "from concurrent.futures import ThreadPoolExecutor",
        "int(ThreadPoolExecutor().submit(np.loadtxt, 'w.txt').result())",
        text_file,
    ),
    "uses the network": (
        "import socket\nsocket.socket().bind(('127.0.0.1', 0))",
        "int(open('w.txt').read())",
        text_file,
    ),
    "loads a C library": (
        "import ctypes\nLIBC = ctypes.CDLL(None)\nLIBC.getenv.restype = ctypes.c_char_p",
        "int(LIBC.getenv(b'KNOB'))",
        variable,
    ),
    "both reads and writes kept.txt": (
        "import shutil",
        "int(open(shutil.copyfile('w.txt', 'kept.txt')).read())",
        text_file,
    ),
    "opens files through a folder's descriptor": (
        "",
        "int(os.read(os.open('w.txt', os.O_RDONLY, dir_fd=os.open('latest', os.O_RDONLY)), 9))",
        link,
    ),
    "uses linecache": (
        "import linecache\nlinecache.clearcache()",
        "int(linecache.getline('w.txt', 1))",
        text_file,
    ),
    "goes through all environment variables": ("", "int(dict(os.environ)['KNOB'])", variable),
    "imports a module by a computed name": (
        "import importlib",
        "importlib.import_module('kno' + 'bs'[:2]).LEVEL",
        lambda level, _: library(level),
    ),
}


def sized_file(size, path="w.txt"):
    write(path, "x" * size)
    os.utime(path, (0, 0))


@pytest.fixture(autouse=True)
def _own_libraries(monkeypatch):
    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(Path("site-packages").resolve())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.mark.parametrize("name", SEEN)
def test_a_changed_input_is_played_again_and_undoing_it_plays_nothing(cli, monkeypatch, name):
    top, read, set_level = SEEN[name]
    plugin(top=top, init=f"self.level = {read}")
    set_level(2, monkeypatch)
    cli("run", scenario(), "--seeds", 5, *QUICK)
    assert cli("run", "s.yaml", *QUICK).notices == "Nothing to simulate: all 6 trials are stored.\n"

    set_level(5, monkeypatch)
    messages = cli("run", "s.yaml", *QUICK).err
    assert "Mine was last played with other inputs" in messages
    assert "Running 3 trials" in messages
    assert regrets()["Mine"] == 360
    trials = capbench.load(all=True, seeds=5, policies="Mine").trials
    by_inputs = trials.groupby(["outdated", "inputs"])["regret"].agg(list)
    assert by_inputs.tolist() == [[360] * 3, [900] * 5]

    set_level(2, monkeypatch)
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets()["Mine"] == 900


@pytest.mark.parametrize("reason", UNSEEN)
def test_what_cannot_be_seen_is_played_again_in_every_run(cli, monkeypatch, reason):
    top, read, set_level = UNSEEN[reason]
    plugin(top=top, init=f"self.level = {read}")
    for level, regret in [(2, 900), (5, 360)]:
        set_level(level, monkeypatch)
        messages = cli("run", scenario("mine.py"), *QUICK).err
        assert messages.count(f"Mine {reason}, so capbench cannot tell") == 1
        assert "Running 3 trials" in messages
        assert regrets() == {"Mine": regret}


def test_what_a_plugin_only_writes_or_never_imports_is_no_input(cli):
    top = "if __name__ == '__main__':\n    import some_plotting_library"
    init = "os.makedirs('logs', exist_ok=True); open('logs/all', 'a').write('x')"
    plugin(top=top, init=f"{init}; os.environ['OWN'] = '1'; os.environ['OWN']")
    cli("run", scenario("mine.py"), *QUICK)
    assert cli("run", "s.yaml", *QUICK).notices == "Nothing to simulate: all 3 trials are stored.\n"


@pytest.mark.parametrize(
    ("when", "before", "after"),
    [
        # Of three seeds, one has the level of the file, and two have the level 1 and 1,080.
        (f"self.draw == {draw_of(1)}", (1080 * 2 + 900) / 3, (1080 * 2 + 360) / 3),
        # The last of 60 rounds has the level of the file, and the others lose 18 each.
        ("self.t == 60", 59 * 18 + 15, 59 * 18 + 6),
    ],
)
def test_a_file_that_only_one_seed_or_the_last_round_reads(cli, when, before, after):
    plugin(select=f"if {when}: return [int(open('w.txt').read())] * 3")
    for level, regret in [(2, before), (5, after)]:
        text_file(level)
        cli("run", scenario("mine.py"), *QUICK)
        assert regrets() == {"Mine": regret}


@pytest.mark.parametrize("name", ["a text file", "a variable"])
def test_merged_trials_of_other_inputs_are_kept_unmixed(cli, monkeypatch, empty_store, name):
    top, read, set_level = SEEN[name]
    plugin(top=top, init=f"self.level = {read}")
    shutil.copytree(empty_store, "theirs")
    set_level(5, monkeypatch)
    cli("run", scenario("mine.py"), "--seeds", "3..5", *QUICK, "--tracking-uri", "theirs")
    set_level(2, monkeypatch)
    cli("run", "s.yaml", *QUICK)
    assert "3 trials and 1 request came in" in cli("merge", "theirs").out
    assert capbench.load(seeds=6).trials["regret"].tolist() == [900] * 3
    for level, regret in [(2, 900), (5, 360)]:
        set_level(level, monkeypatch)
        assert "Running 3 trials" in cli("run", "s.yaml", "--seeds", 6, *QUICK).err
        assert capbench.load().trials["regret"].tolist() == [regret] * 6


def test_a_copy_of_a_plugin_reads_the_file_beside_the_copy(cli):
    top = "LEVEL = int(open(os.path.dirname(__file__) + '/w.txt').read())"
    for folder, level, regret in [("a", 2, 900), ("b", 5, 360)]:
        plugin(f"{folder}/mine.py", top=top, init="self.level = LEVEL")
        write(f"{folder}/w.txt", str(level))
        cli("run", scenario(f"{folder}/mine.py"), *QUICK)
        assert regrets() == {"Mine": regret}


def test_a_file_is_known_by_its_content_whatever_its_time_and_size(cli):
    plugin(init="self.level = int(open('w.txt').read())")
    for level, regret in [(2, 900), (5, 360)]:
        text_file(level)
        os.utime("w.txt", (0, 0))
        cli("run", scenario("mine.py"), *QUICK)
        assert regrets() == {"Mine": regret}


def test_a_class_from_a_script_is_watched_too(cli):
    script = f"""
    import capbench

    class Mine(capbench.Policy):
        def select(self): return [int(open("w.txt").read())] * 3
        def update(self, action, reward): pass

    capbench.run("s.yaml", policies=Mine, only=True, **{LOCAL})
    """
    scenario("uniform")
    write("study.py", script)
    for level, regret, notice in [(2, 900, "Running"), (5, 360, "Running"), (2, 900, "Nothing")]:
        text_file(level)
        assert notice in Program("study.py", python=True).wait().err
        assert regrets() == {"Mine": regret}


def test_an_input_that_changes_during_a_run_stops_it(cli):
    """The policy has another program change the file, as a user's editor would."""
    edit = f"if self.draw == {draw_of(1)} and self.level == 2: os.system('echo 5 > w.txt')"
    plugin(top="capbench.reads_only()", init=f"self.level = int(open('w.txt').read())\n{edit}")
    text_file(2)
    error = cli("run", scenario("mine.py"), *QUICK, status=1).err
    assert "Mine reads w.txt, which has changed during the run" in error
    assert set(capbench.load().trials["regret"]) == {900}
    cli("run", "s.yaml", *QUICK)
    assert regrets() == {"Mine": 360}


def test_the_store_has_no_value_of_a_variable(cli, monkeypatch, store):
    plugin(init="os.environ['KNOB']")
    monkeypatch.setenv("KNOB", "a-private-word")
    cli("run", scenario("mine.py"), *QUICK)
    contents = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    assert any(b"variable:KNOB" in content for content in contents)
    assert not any(b"a-private-word" in content for content in contents)


def test_a_dry_run_counts_only_trials_with_the_present_inputs(cli):
    plugin(init="self.level = int(open('w.txt').read())")
    text_file(2)
    cli("run", scenario(), *QUICK)
    assert cli("run", "s.yaml", "--dry-run").out.endswith("\n0 trials would run.\n")
    text_file(5)
    assert cli("run", "s.yaml", "--dry-run").out.endswith("\n3 trials would run.\n")


@pytest.mark.parametrize("edit", [lambda: plugin(init="self.level = 5"), lambda: text_file(5)])
def test_a_policy_that_has_changed_is_marked_on_the_other_scenarios(cli, edit):
    plugin(init="self.level = int(open('w.txt').read())")
    text_file(2)
    shutil.copy(scenario(), "other.yaml")
    cli("run", "s.yaml", "other.yaml", *QUICK)
    edit()
    cli("run", "s.yaml", *QUICK)
    assert regrets("outdated", scenario="s") == {"Mine": False, "uniform": False}
    assert regrets("outdated", scenario="other") == {"Mine": True, "uniform": False}
    assert "Mine (old code)" in Path(cli("report").out.strip()).read_text()
    cli("run", "other.yaml", *QUICK)
    assert not capbench.load().leaderboard()["outdated"].any()


def test_a_row_stays_marked_after_a_run_that_does_not_read_the_changed_file(cli):
    read = "int(open('w.txt').read()) if self.problem.horizon == 60 else 1"
    plugin(init=f"self.level = {read}")
    text_file(2)
    cli("run", shutil.copy(scenario(), "first.yaml"), *QUICK)
    text_file(5)
    cli("run", "s.yaml", *QUICK)
    cli("run", shutil.copy("s.yaml", "third.yaml"), "--set", "horizon=30", *QUICK)
    assert regrets("outdated", scenario="first") == {"Mine": True, "uniform": False}
    assert regrets("outdated", scenario="s") == {"Mine": False, "uniform": False}


def test_a_row_with_unseen_inputs_is_marked_once_a_later_command_has_run_its_policy(cli):
    top, read, set_level = UNSEEN["starts a program"]
    plugin(top=top, init=f"self.level = {read}")
    set_level(2)
    cli("run", scenario(), shutil.copy("s.yaml", "other.yaml"), *QUICK)
    assert not capbench.load().leaderboard()["outdated"].any()
    set_level(5)
    cli("run", "s.yaml", *QUICK)
    assert regrets("outdated", scenario="s") == {"Mine": False, "uniform": False}
    assert regrets("outdated", scenario="other") == {"Mine": True, "uniform": False}


def test_a_report_names_the_inputs_that_its_folder_lacks(cli, monkeypatch):
    plugin(init="self.level = int(open('w.txt').read()) + int(os.environ['KNOB'])")
    text_file(2)
    variable(1, monkeypatch)
    cli("run", scenario(), *QUICK)
    assert "Its plugins also read the variable KNOB, w.txt, which" in cli("report").err


def test_a_new_version_of_a_library_is_played_again(cli):
    plugin(top="import knobs, scipy, yaml\ncapbench.reads_only()")
    library(1)
    cli("run", scenario(), *QUICK)
    library(1, "2.0")
    messages = cli("run", "s.yaml", *QUICK).err
    assert "other inputs: the library knobs" in messages
    assert "Running 3 trials" in messages
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err


@pytest.mark.parametrize("flags", [["--force", "--seeds", 2], ["--seeds", "3..5"]])
def test_forced_and_added_seeds_are_never_mixed_with_stale_ones(cli, monkeypatch, flags):
    plugin(init="self.level = int(os.environ.get('KNOB', 2))")
    cli("run", scenario("mine.py"), *QUICK)
    monkeypatch.setenv("KNOB", "5")
    cli("run", "s.yaml", *flags, *QUICK)
    assert set(capbench.load(seeds=6).trials["regret"]) == {360}


def test_a_policy_that_now_fails_does_not_keep_its_regret(cli):
    plugin(init="self.level = int(open('w.txt').read())"), write("w.txt", "2")
    cli("run", scenario(), *QUICK)
    Path("w.txt").rename("away")
    assert "Mine is not ranked" in cli("run", "s.yaml", *QUICK, status=1).out
    Path("away").rename("w.txt")
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets()["Mine"] == 900


def test_a_skip_and_a_diagnostic_are_checked_too(cli, monkeypatch):
    path = plugin(init="if 'SKIP' in os.environ: raise capbench.NotApplicable('no')")
    values = "{'d': int(os.environ.get('D', 1)), 't': time.time_ns() % 10**6}"
    path.write_text(f"{path.read_text()}    def diagnostics(self): return {values}")
    monkeypatch.setenv("SKIP", "1")
    cli("run", scenario(), *QUICK)
    monkeypatch.delenv("SKIP")
    assert "Running 3 trials" in cli("run", "s.yaml", *QUICK).err
    said = cli("run", "s.yaml", *QUICK).err
    assert "Nothing to simulate" in said and "not reproducible" not in said
    monkeypatch.setenv("D", "4")
    cli("run", "s.yaml", *QUICK)
    assert regrets("diagnostics.d")["Mine"] == 4


def test_other_rows_of_a_policy_that_has_changed_are_marked_until_they_run(cli, monkeypatch):
    plugin(init="self.level += int(os.environ.get('KNOB', 0))")
    cli("run", scenario("[mine.py, mine.py(level=2)]"), *QUICK)
    monkeypatch.setenv("KNOB", "3")
    cli("run", "s.yaml", "--only", "--policy", "Mine", *QUICK)
    assert regrets("outdated") == {"Mine": False, "Mine(level=2)": True}
    cli("run", "s.yaml", *QUICK)
    assert regrets("outdated") == {"Mine": False, "Mine(level=2)": False}
    assert regrets() == {"Mine": 540, "Mine(level=2)": 360}


def test_two_owners_with_different_inputs_each_keep_their_own(cli, monkeypatch):
    plugin(init="self.level = int(os.environ['KNOB'])")
    for owner, knob in [("ann", 2), ("bob", 5), ("ann", 2)]:
        monkeypatch.setenv("CAPBENCH_OWNER", owner), monkeypatch.setenv("KNOB", str(knob))
        said = cli("run", scenario("mine.py"), *QUICK).err
    assert "other inputs" not in said and "Nothing to simulate" in said
    board = capbench.load().leaderboard()
    assert board[["owner", "regret"]].to_numpy().tolist() == [["bob", 360], ["ann", 900]]


@pytest.mark.parametrize(
    "parts",
    [
        {"select": "return np.random.default_rng().integers(0, 8, 3)"},
        {"top": "SEEN = []", "init": "SEEN.append(1)", "select": "return [self.t > len(SEEN)] * 3"},
        {
            "top": "OWN = np.random.default_rng(0)",
            "select": "return OWN.integers(0, 8, 3) * OWN.integers(2)",
        },
        {
            "top": "SEED = time.time_ns()",
            "init": "self.own = np.random.default_rng(SEED)",
            "select": "return self.own.integers(0, 8, 3) * self.own.integers(2)",
        },
    ],
)
def test_a_plugin_that_differs_from_itself_is_named_and_never_reused(cli, parts):
    plugin(**parts)
    long = ["--set", "horizon=2000"]  # so that two plays do not agree by chance
    assert cli("run", scenario(), *long, *QUICK).err.count("Mine is not reproducible") == 1
    assert "Running 3 trials" in cli("run", "s.yaml", *long, *QUICK).err


def test_a_changed_environment_is_played_again_with_every_policy(cli, monkeypatch):
    plugin(), write("world.py", WORLD)
    cli("run", scenario(more="environment: world.py"), *QUICK)
    assert regrets() == {"uniform": 60, "Mine": 420}
    versions = regrets("version")
    monkeypatch.setenv("BEST", "12")
    said = cli("run", "s.yaml", *QUICK).err
    assert "World was last played with other inputs: the variable BEST." in said
    assert "Mine was" not in said
    assert regrets() == {"uniform": 180, "Mine": 540} and regrets("version") == versions
    everything = capbench.load(all=True)
    assert sorted(everything.trials["regret"]) == sorted([60, 420, 180, 540] * 3)
    assert everything.leaderboard()["regret"].dropna().tolist() == [180, 540]
    monkeypatch.delenv("BEST")
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets() == {"uniform": 60, "Mine": 420}


def test_a_new_policy_is_not_ranked_against_rows_of_an_environment_as_it_was(cli, monkeypatch):
    plugin(), write("world.py", WORLD)
    cli("run", scenario("orch", "environment: world.py"), *QUICK)
    monkeypatch.setenv("SIGMA", "3")  # which changes rewards, and no action's value
    cli("run", "s.yaml", "--only", "--policy", "mine.py", *QUICK)
    assert regrets() == {"Mine": 420}


def test_a_policy_that_changes_in_a_users_environment_is_played_alone(cli, monkeypatch):
    plugin(init="self.level = int(os.environ.get('KNOB', 1))"), write("world.py", WORLD)
    cli("run", scenario(more="environment: world.py"), *QUICK)
    monkeypatch.setenv("KNOB", "2")
    said = cli("run", "s.yaml", "--only", "--policy", "Mine", *QUICK).err
    assert "World" not in said and regrets() == {"uniform": 60, "Mine": 240}


def test_a_changed_metric_is_measured_again_and_never_mixed(cli, monkeypatch):
    plugin()
    write("m.py", "import os\ndef m(trace): return trace.actions.max() * int(os.getenv('K', 1))")
    cli("run", scenario(more=f"instance: {INSTANCE}\nmetrics: m.py"), *QUICK)
    assert regrets("metrics.m") == {"uniform": 20, "Mine": 1}
    monkeypatch.setenv("K", "3")
    said = cli("run", "s.yaml", "--only", "--policy", "mine.py(level=2)", *QUICK).err
    assert "m was last played with other inputs: the variable K." in said
    assert pd.Series(regrets("metrics.m")).dropna().to_dict() == {"Mine(level=2)": 6}
    cli("run", "s.yaml", *QUICK)
    assert regrets("metrics.m") == {"uniform": 60, "Mine": 3, "Mine(level=2)": 6}


def test_stored_candidates_of_a_tuning_are_checked(cli, monkeypatch):
    plugin(init="self.level += int(os.environ.get('KNOB', 0))")
    scenario("{name: mine.py, tune: {level: {integers: [1, 8]}}}")
    keys = {"budget": 8, "tuning_seeds": 2, **LOCAL}
    assert set(capbench.tune("s.yaml", **keys).trials["params.level"]) == {7}
    monkeypatch.setenv("KNOB", "3")
    assert set(capbench.tune("s.yaml", **keys).trials["params.level"]) == {4}
    with mlflow_client() as client:
        candidates = {run.info.run_id for run in all_runs(client, "candidate")}
        capbench.tune("s.yaml", **keys)
        assert {run.info.run_id for run in all_runs(client, "candidate")} == candidates


DECORATORS = {
    "guvectorize": "@numba.guvectorize(['i8[:], i8[:]'], '(n)->(n)', cache=True)\n"
    "def fill(x, out): out[:] = helper.level()\nread = lambda: fill(np.zeros(1, int))[0]",
    "cfunc": "@numba.cfunc('i8()', cache=True)\ndef c(): return helper.level()\nread = c.ctypes",
    "njit": "@numba.njit(cache=True)\ndef read(): return helper.level()",
}


@pytest.mark.parametrize("decorator", DECORATORS)
def test_no_cache_of_numbas_gives_old_code(cli, decorator):
    plugin(top=f"import numba, helper\n{DECORATORS[decorator]}", init="self.level = read()")
    for level in (2, 5):
        write("helper.py", f"import numba\nlevel = numba.njit(lambda: {level})")
        cli("run", scenario("mine.py"), *QUICK)
    assert regrets() == {"Mine": 360}
    assert not list(Path().rglob("*.nbi"))


def test_on_ray_a_policy_and_an_environment_are_checked_where_they_play():
    plugin(top="LEVEL = int(open('w.txt').read())", init="self.level = LEVEL")
    write("world.py", WORLD), write("w.txt", "1")
    scenario(more="environment: world.py")
    Program("run", "s.yaml", "--no-trial-runs").wait()
    write("w.txt", "2")
    assert "Mine was last played" in Program("run", "s.yaml", "--no-trial-runs").wait().err
    assert regrets() == {"uniform": 60, "Mine": 240}
    assert "World was last" in Program("run", "s.yaml", "--no-trial-runs", BEST="12").wait().err
    assert regrets() == {"uniform": 180, "Mine": 360}
