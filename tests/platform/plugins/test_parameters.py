"""A parameter arrives as its annotation says, or is refused."""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import numpy as np
import pytest
from numpy.typing import ArrayLike, NDArray

import capbench
from capbench import InputError, Policy, Problem, make_policy
from capbench.common import limits
from capbench.plugins.plain import plain
from commands import QUICK, Program, plugin, scenario, write

pytestmark = pytest.mark.usefixtures("no_figures")


class Mode(enum.Enum):
    LOW = "low"
    HIGH = "high"


Level = enum.IntEnum("Level", "ONE TWO")


@dataclasses.dataclass
class Config:
    rate: float


class Options(TypedDict):
    mode: Mode


def received(kind, value, default=None):
    class Takes(Policy):
        def __init__(self, problem, rng, *, x=default):
            self.x = x

        select = update = None

    if kind is not None:
        Takes.__init__.__annotations__["x"] = kind
    problem = Problem(arms=1, plays=1, horizon=1, sigma=1)
    return make_policy(Takes, problem, params={"x": value}).x


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Mode, "high", Mode.HIGH),
        (Mode, "HIGH", Mode.HIGH),
        (Mode | None, "low", Mode.LOW),
        (list[Mode], ["low", "high"], [Mode.LOW, Mode.HIGH]),
        (Level, 2, Level.TWO),
        (Level, "two", Level.TWO),
        (Path, "a/b", Path("a/b")),
        (str | Path, ".", "."),
        (str | Path, "s3://bucket", "s3://bucket"),
        (np.ndarray, [1, "1e-3"], np.array([1, 0.001])),
        (Annotated[np.ndarray, "weights"], [1], np.array([1.0])),
        (NDArray[np.floating], [1], np.array([1.0])),
        (ArrayLike, 2.0, 2.0),
        (ArrayLike, np.ones(1), np.ones(1)),
        (Iterable[int], [2], [2]),
        (Options, {"mode": "low"}, {"mode": Mode.LOW}),
        (np.ndarray | None, [[1.5], [2]], np.array([[1.5], [2]])),
        (NDArray[np.float64], [1, 2], np.array([1.0, 2.0])),
        (NDArray[np.int64], [1.0, 2e3], np.array([1, 2000])),
        (ArrayLike, [1, 2], [1, 2]),
        (np.float64, "0.5", 0.5),
        (dict[str, float], {"a": "1e3"}, {"a": 1000.0}),
        (set[int], [1, 1.0], {1}),
        (tuple[int, float], [1, 2], (1, 2.0)),
        (Sequence[int], np.array([1, 2]), [1, 2]),
        (Config, {"rate": 2}, Config(2.0)),
        (Callable[[int], int], abs, abs),
        (int | str, "5", "5"),
        (float | None, "5", 5.0),
        (float, None, None),
        (Literal["a", 1], 1, 1),
    ],
)
def test_a_value_is_converted(kind, value, expected):
    assert repr(received(kind, value)) == repr(expected)


def test_without_an_annotation_the_default_says_what_it_is():
    assert received(None, "high", Mode.LOW) is Mode.HIGH
    assert received(None, "b", Path("a")) == Path("b")
    assert received(None, [3], np.ones(1)).dtype == np.float64
    assert received(None, None, Path("a")) is None


def test_a_default_is_converted_as_a_given_value_is():
    class Mistyped(Policy):
        def __init__(self, problem, rng, *, mode: Mode = "low"):
            self.mode = mode

        select = update = None

    assert make_policy(Mistyped, Problem(arms=1, plays=1, horizon=1, sigma=1)).mode is Mode.LOW


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        (Mode, "typo", "'low' or 'high'"),
        (list[Mode], ["low", 3], "a list with each item 'low' or 'high'"),
        (Path, 3, "a path"),
        (np.ndarray, "a", "a list of numbers"),
        (np.ndarray, [[1], [1, 2]], "a list of numbers"),
        (NDArray[np.int64], [0.5], "a list of whole numbers"),
        (dict[str, float], {"a": "b"}, "a number"),
        (tuple[int, int], [1], "of the declared form"),
        (Callable[[int], int], "abs", "callable"),
        (float, True, "a number"),
        (Annotated[float, "rate"], True, "a number"),
        (float | None, "x", "a number or null"),
        (NDArray[np.float32], [1e300], "a list of numbers"),
        (complex | bytes, [1], ".*"),
    ],
)
def test_a_value_that_cannot_be_converted_is_refused(kind, value, wanted):
    with pytest.raises(InputError, match=f"x: must be {wanted}"):
        received(kind, value)


def typed_plugin(declaration, init, top=""):
    top = f"import enum, dataclasses\nfrom pathlib import Path\n{top}"
    top += "\nConfig = dataclasses.make_dataclass('Config', [('file', Path)])"
    path = plugin(top=top, init=init)
    return write(path, path.read_text().replace("level: int = 1", declaration))


def board():
    rows = capbench.load().leaderboard()
    return dict(zip(rows["policy"], rows["regret"], strict=True))


def test_an_enum_is_labelled_by_its_value_and_a_typo_stores_nothing(cli, store):
    modes = "Mode = enum.Enum('Mode', {'LOW': 'low', 'HIGH': 'high'})"
    typed_plugin("level: Mode = Mode.LOW", "self.level = 1 + (level is Mode.HIGH)", modes)
    scenario("[mine.py, mine.py(level=HIGH)]")
    assert (
        "'low' or 'high'" in cli("run", "tiny.yaml", "--policy", "mine.py(level=x)", status=2).err
    )
    cli("run", "tiny.yaml", *QUICK)
    assert board()["Mine(level=high)"] < board()["Mine"]
    assert set(capbench.load().trials["params.level"]) == {"low", "high"}


@pytest.mark.parametrize(
    ("declaration", "policy", "read"),
    [
        ("level: Path", "../mine.py(level=w/n)", "level"),
        ("level: Path = Path('lab/w/n')", "../mine.py", "level"),
        ("level: list[Path] = ()", "{name: ../mine.py, params: {level: [w]}}", "(level[0] / 'n')"),
        ("level: list[str | os.PathLike[str]]", "../mine.py(level=[lab/w/n])", "Path(level[0])"),
        ("level: Config", "{name: ../mine.py, params: {level: {file: w/n}}}", "level.file"),
    ],
)
@pytest.mark.parametrize("shipped", [True, False])
@pytest.mark.slow
def test_a_paths_content_is_part_of_the_version(
    cli, store, monkeypatch, declaration, policy, read, shipped
):
    monkeypatch.setattr(limits, "SHIPPED_BYTES", 100 if shipped else 0)
    typed_plugin(declaration, f"self.level = int({read}.read_text())")
    said, regrets = [], []
    for level in "121":
        write("lab/w/n", level)
        notices = cli("run", scenario(policy, path="lab/s.yaml"), *QUICK).notices
        said.append(notices.splitlines()[-1][:7])
        regrets += board().values()
    assert said == ["Running", "Running", "Nothing"]
    assert regrets[0] == regrets[2] > regrets[1]


@pytest.mark.parametrize("shipped", [True, False])
def test_a_file_that_changes_during_a_run_changes_no_number(cli, store, monkeypatch, shipped):
    monkeypatch.setattr(limits, "SHIPPED_BYTES", 100 if shipped else 0)
    init = "self.level = int(level.read_text()); Path('n').write_text('0 ')"
    typed_plugin("level: Path = Path('n')", f"{init}; assert self.level == 1")
    write("n", "1")
    done = cli("run", scenario("mine.py"), *QUICK, status=0 if shipped else 1)
    assert "AssertionError" not in done.err and ("too large to ship" in done.err) != shipped


def test_a_file_is_read_among_its_neighbours_and_labels_read_back(cli, store):
    declaration = "level: Path = Path('n'), c: Config = None, s: set[int] = ()"
    typed_plugin(declaration, "self.level = int(level.with_name('m').read_text())")
    write("n", ""), write("m", "1")
    cli("run", scenario("'mine.py(c={file: n},s=[2])'"), *QUICK)
    assert list(board()) == ["Mine(c={file: n},s=[2])"]


def test_an_array_has_another_version_than_the_list_that_the_first_release_passed():
    assert plain({"w": np.ones(1)}, exact=True) != plain({"w": [1.0]}, exact=True)


@pytest.mark.parametrize("given", ["mine.py(level=missing.npy)", "mine.py"])
def test_a_path_to_nothing_is_refused(cli, given):
    typed_plugin("level: Path = Path('missing.npy')", "pass")
    assert "no file or folder missing.npy" in cli("run", scenario(given), status=2).err


AUTORELOAD = """
import os, pathlib
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
def cell(code):
    shell.run_cell(code).raise_error()
cell("%load_ext autoreload\\n%autoreload 2")
cell('''
import capbench
from mine import Mine
one = capbench.Instance(capacity=[9], utility=[1], plays=9, sigma=0)
def plays(**params):
    live = capbench.make_policy(Mine, one.problem(1), params=params).select()
    print(live, 9 - capbench.simulate(Mine, one, horizon=1, params=params).regret)
plays()
''')
path = pathlib.Path("mine.py")
path.write_text(path.read_text().replace("[2]", "[3], more: int = 0").replace("+ 0", "+ more"))
os.utime(path, (2e9, 2e9))
cell("plays(); plays(more='4')")
"""


def test_after_autoreload_a_class_has_its_new_defaults_and_parameters():
    typed_plugin("level=[2]", "self.level = level[0] + 0")
    done = Program(write("session.py", AUTORELOAD), python=True, IPYTHONDIR="ipython").wait()
    assert done.out == "[2] 2.0\n[3] 3.0\n[7] 7.0\n"


def test_a_method_deleted_from_a_class_in_a_notebook_is_gone_from_the_next_run(store):
    cell = {"__name__": "notebook"}
    exec(plugin().read_text() + "    def diagnostics(self): return {'old': 1}\n", cell)
    options = {"policies": cell["Mine"], "only": True, "backend": "local", "trial_runs": False}
    assert "diagnostics.old" in capbench.run(scenario(), **options).trials
    del cell["Mine"].diagnostics
    assert "diagnostics.old" not in capbench.run(scenario(), **options).trials
