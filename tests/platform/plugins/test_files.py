"""A parameter that is a path stands for the content of its file or folder."""

import pytest

from capbench.common import limits
from commands import QUICK, scenario, write
from plugin_inputs import regrets
from typed_plugin import typed_plugin

pytestmark = pytest.mark.usefixtures("no_figures")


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
    regret_of_each_run = []
    for level, notice in [("1", "Running"), ("2", "Running"), ("1", "Nothing")]:
        write("lab/w/n", level)
        notices = cli("run", scenario(policy, path="lab/s.yaml"), *QUICK).notices
        assert notices.splitlines()[-1].startswith(notice)
        regret_of_each_run += regrets().values()
    first, edited, reverted = regret_of_each_run
    assert edited < first
    assert reverted == first


@pytest.mark.parametrize("shipped", [True, False])
def test_a_file_that_changes_during_a_run_changes_no_number(cli, store, monkeypatch, shipped):
    monkeypatch.setattr(limits, "SHIPPED_BYTES", 100 if shipped else 0)
    init = "self.level = int(level.read_text()); Path('n').write_text('0 ')"
    typed_plugin("level: Path = Path('n')", f"{init}; assert self.level == 1")
    write("n", "1")
    done = cli("run", scenario("mine.py"), *QUICK, status=0 if shipped else 1)
    assert "AssertionError" not in done.err
    assert ("too large to ship" in done.err) != shipped


def test_a_file_is_read_among_its_neighbours_and_labels_read_back(cli, store):
    declaration = "level: Path = Path('n'), c: Config = None, s: set[int] = ()"
    typed_plugin(declaration, "self.level = int(level.with_name('m').read_text())")
    write("n", "")
    write("m", "1")
    cli("run", scenario("'mine.py(c={file: n},s=[2])'"), *QUICK)
    assert list(regrets()) == ["Mine(c={file: n},s=[2])"]


@pytest.mark.parametrize("given", ["mine.py(level=missing.npy)", "mine.py"])
def test_a_path_to_nothing_is_refused(cli, given):
    typed_plugin("level: Path = Path('missing.npy')", "pass")
    assert "no file or folder missing.npy" in cli("run", scenario(given), status=2).err
