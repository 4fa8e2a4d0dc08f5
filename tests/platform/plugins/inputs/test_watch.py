"""A run sees what a user's plugin reads, or says that it cannot and plays the plugin again."""

import os
import shutil
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import capbench
from commands import QUICK, Program, draw_of, plugin, write
from plugin_inputs import regrets, set_text_file, set_variable, sevens

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store", "no_figures")]


class Reading(NamedTuple):
    """One way in which a policy gets its level from outside."""

    top: str  # the first lines of the policy's file
    expression: str  # what gives the policy its level
    set_level: Callable  # takes a level and `monkeypatch`, and makes the expression give that level

    def write_policy(self):
        plugin(top=self.top, init=f"self.level = {self.expression}")


def install_library(value, version="1.0"):
    write("site-packages/knobs/__init__.py", f"LEVEL = {value}")
    metadata = f"Metadata-Version: 2.1\nName: knob-set\nVersion: {version}\n"
    write("site-packages/knob_set-0.dist-info/METADATA", metadata)
    write("site-packages/knob_set-0.dist-info/top_level.txt", "knobs")
    write("site-packages/knob_set-0.dist-info/RECORD", f"knobs/__init__.py,sha256={value},9")
    sys.modules.pop("knobs", None)


def write_parquet(level, path):
    Path(path).parent.mkdir(exist_ok=True)
    pd.DataFrame({"n": [level]}).to_parquet(path)


def write_sized_file(size, path="w.txt"):
    write(path, "x" * size)
    os.utime(path, (0, 0))


def set_marker_files(level, _):
    shutil.rmtree("marks", ignore_errors=True)
    for number in range(level):
        write(f"marks/{number}", "")


def set_link(level, _):
    write(f"{level}/w.txt", str(level))
    Path("latest").unlink(missing_ok=True)
    Path("latest").symlink_to(str(level))


def set_database(level, _):
    Path("w.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("w.db")) as connection:
        connection.execute(f"PRAGMA user_version = {level}")


# The readings that capbench sees.
SEEN = {
    "a text file": Reading("", "int(open('w.txt').read())", set_text_file),
    "an array beside it, on import": Reading(
        "W = np.load(os.path.join(os.path.dirname(__file__), 'w.npy'))",
        "int(W)",
        lambda level, _: np.save("w.npy", level),
    ),
    "a file that it keeps": Reading(
        "import functools\nread = functools.cache(lambda: int(np.loadtxt('w.txt')))",
        "read()",
        set_text_file,
    ),
    "Parquet": Reading(
        "import pandas",
        "pandas.read_parquet('w.parquet')['n'][0]",
        lambda level, _: write_parquet(level, "w.parquet"),
    ),
    "a folder of Parquet": Reading(
        "import pandas",
        "pandas.read_parquet('data')['n'][0]",
        lambda level, _: write_parquet(level, "data/0.parquet"),
    ),
    "a listing": Reading("import glob", "len(glob.glob('marks/*'))", set_marker_files),
    "a file's presence": Reading("", "5 if os.path.exists('marks/4') else 2", set_marker_files),
    "a file's size": Reading(
        "", "os.path.getsize('w.txt')", lambda level, _: write_sized_file(level)
    ),
    "an entry's size": Reading(
        "",
        "sum(entry.stat().st_size for entry in os.scandir('sized'))",
        lambda level, _: write_sized_file(level, "sized/w.txt"),
    ),
    "a file behind a link": Reading(
        "from pathlib import Path",
        "int(Path('latest/w.txt').resolve().read_text())",
        set_link,
    ),
    "a link's target": Reading("", "int(os.readlink('latest'))", set_link),
    "a variable": Reading("", "int(os.environ['KNOB'])", set_variable),
    "a module by its path": Reading(
        "import runpy",
        "runpy.run_path('settings.txt')['LEVEL']",
        lambda level, _: write("settings.txt", f"LEVEL = {level}"),
    ),
    "a library that it vouches for": Reading(
        "import knobs\ncapbench.reads_only()",
        "knobs.LEVEL",
        lambda level, _: install_library(level),
    ),
    "a database that it names": Reading(
        "import sqlite3\ncapbench.reads_only('w.db')",
        "sqlite3.connect('w.db').execute('PRAGMA user_version').fetchone()[0]",
        set_database,
    ),
}
# The readings that it does not see, by the reason that it gives.
UNSEEN = {
    "uses the library knobs": Reading(
        "import knobs", "knobs.LEVEL", lambda level, _: install_library(level)
    ),
    "uses the library pyarrow": Reading(
        "import pyarrow.parquet as pq",
        "pq.read_table('w.parquet')['n'][0].as_py()",
        lambda level, _: write_parquet(level, "w.parquet"),
    ),
    "opens a database": Reading(
        "import sqlite3",
        "sqlite3.connect('w.db').execute('PRAGMA user_version').fetchone()[0]",
        set_database,
    ),
    "starts a program": Reading(
        "import subprocess",
        "int(subprocess.check_output(['cat', 'w.txt']))",
        set_text_file,
    ),
    "starts a thread": Reading(
        "from concurrent.futures import ThreadPoolExecutor",
        "int(ThreadPoolExecutor().submit(np.loadtxt, 'w.txt').result())",
        set_text_file,
    ),
    "uses the network": Reading(
        "import socket\nsocket.socket().bind(('127.0.0.1', 0))",
        "int(open('w.txt').read())",
        set_text_file,
    ),
    "loads a C library": Reading(
        "import ctypes\nLIBC = ctypes.CDLL(None)\nLIBC.getenv.restype = ctypes.c_char_p",
        "int(LIBC.getenv(b'KNOB'))",
        set_variable,
    ),
    "both reads and writes kept.txt": Reading(
        "import shutil",
        "int(open(shutil.copyfile('w.txt', 'kept.txt')).read())",
        set_text_file,
    ),
    "opens files through a folder's descriptor": Reading(
        "",
        "int(os.read(os.open('w.txt', os.O_RDONLY, dir_fd=os.open('latest', os.O_RDONLY)), 9))",
        set_link,
    ),
    "uses linecache": Reading(
        "import linecache\nlinecache.clearcache()",
        "int(linecache.getline('w.txt', 1))",
        set_text_file,
    ),
    "goes through all environment variables": Reading(
        "", "int(dict(os.environ)['KNOB'])", set_variable
    ),
    "imports a module by a computed name": Reading(
        "import importlib",
        "importlib.import_module('kno' + 'bs'[:2]).LEVEL",
        lambda level, _: install_library(level),
    ),
}


@pytest.fixture(autouse=True)
def _folder_for_libraries(monkeypatch):
    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(Path("site-packages").resolve())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.mark.parametrize("name", SEEN)
def test_a_changed_input_is_played_again_and_undoing_it_plays_nothing(cli, monkeypatch, name):
    reading = SEEN[name]
    reading.write_policy()
    reading.set_level(2, monkeypatch)
    cli("run", sevens(), "--seeds", 5, *QUICK)
    assert cli("run", "s.yaml", *QUICK).notices == "Nothing to simulate: all 6 trials are stored.\n"

    reading.set_level(5, monkeypatch)
    messages = cli("run", "s.yaml", *QUICK).err
    assert "Mine was last played with other inputs" in messages
    assert "Running 3 trials" in messages
    assert regrets()["Mine"] == 360
    trials = capbench.load(all=True, seeds=5, policies="Mine").trials
    by_inputs = trials.groupby(["outdated", "inputs"])["regret"].agg(list)
    assert by_inputs.tolist() == [[360] * 3, [900] * 5]

    reading.set_level(2, monkeypatch)
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err
    assert regrets()["Mine"] == 900


@pytest.mark.parametrize("reason", UNSEEN)
def test_what_cannot_be_seen_is_played_again_in_every_run(cli, monkeypatch, reason):
    reading = UNSEEN[reason]
    reading.write_policy()
    for level, regret in [(2, 900), (5, 360)]:
        reading.set_level(level, monkeypatch)
        messages = cli("run", sevens("mine.py"), *QUICK).err
        assert messages.count(f"Mine {reason}, so capbench cannot tell") == 1
        assert "Running 3 trials" in messages
        assert regrets() == {"Mine": regret}


def test_what_a_plugin_only_writes_or_never_imports_is_no_input(cli):
    top = "if __name__ == '__main__':\n    import some_plotting_library"
    init = "os.makedirs('logs', exist_ok=True); open('logs/all', 'a').write('x')"
    plugin(top=top, init=f"{init}; os.environ['OWN'] = '1'; os.environ['OWN']")
    cli("run", sevens("mine.py"), *QUICK)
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
        set_text_file(level)
        cli("run", sevens("mine.py"), *QUICK)
        assert regrets() == {"Mine": regret}


def test_a_copy_of_a_plugin_reads_the_file_beside_the_copy(cli):
    top = "LEVEL = int(open(os.path.dirname(__file__) + '/w.txt').read())"
    for folder, level, regret in [("a", 2, 900), ("b", 5, 360)]:
        plugin(f"{folder}/mine.py", top=top, init="self.level = LEVEL")
        write(f"{folder}/w.txt", str(level))
        cli("run", sevens(f"{folder}/mine.py"), *QUICK)
        assert regrets() == {"Mine": regret}


def test_a_class_from_a_script_is_watched_too(cli):
    script = """
    import capbench

    class Mine(capbench.Policy):
        def select(self): return [int(open("w.txt").read())] * 3
        def update(self, action, reward): pass

    capbench.run("s.yaml", policies=Mine, only=True, backend="local", trial_runs=False)
    """
    sevens("uniform")
    write("study.py", script)
    for level, regret, notice in [(2, 900, "Running"), (5, 360, "Running"), (2, 900, "Nothing")]:
        set_text_file(level)
        assert notice in Program("study.py", python=True).wait().err
        assert regrets() == {"Mine": regret}


def test_a_new_version_of_a_library_is_played_again(cli):
    plugin(top="import knobs, scipy, yaml\ncapbench.reads_only()")
    install_library(1)
    cli("run", sevens(), *QUICK)
    install_library(1, "2.0")
    messages = cli("run", "s.yaml", *QUICK).err
    assert "other inputs: the library knobs" in messages
    assert "Running 3 trials" in messages
    assert "Nothing to simulate" in cli("run", "s.yaml", *QUICK).err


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
        cli("run", sevens("mine.py"), *QUICK)
    assert regrets() == {"Mine": 360}
    assert not list(Path().rglob("*.nbi"))
