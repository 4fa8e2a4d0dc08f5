"""What a report and a store give away, and what a replay runs."""

import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import capbench
from commands import QUICK, ROOT, contents, plugin, scenario, users_environment, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store")]
TOKEN = "a1B2c3D4e5F6g7H8i9J0"


def files(folder):
    return {path.relative_to(folder).as_posix() for path in contents(folder)}


@pytest.fixture(params=["policy", "environment"])
def colleagues(request, cli, empty_store, monkeypatch):
    """A merged row whose code leaves a mark when it runs. Its owner has our name."""
    mark = f"open({str(Path('ran').resolve())!r}, 'w').close()"
    with monkeypatch.context() as there:
        there.chdir(shutil.copytree(empty_store, "theirs/capbench-results").partition("/")[0])
        if request.param == "policy":
            code, _ = plugin(top=mark), scenario("{name: mine.py, label: row}")
        else:
            world = "capbench.Instance(capacity=[2], utility=[1], plays=3, sigma=1)"
            code = write("w.py", f"import capbench\n{mark}\ndef w(rng, horizon): return {world}")
            write(
                "tiny.yaml", "{horizon: 9, environment: w.py, policies: {name: orch, label: row}}"
            )
        cli("run", "tiny.yaml", "--seeds", 1, *QUICK)
    cli("merge", "theirs")
    Path("ran").unlink()
    return Path("theirs", code)


REPLAY = ["replay", "tiny", "--policy", "row", "--seed", "0", "-o", "f.png"]


def test_a_colleagues_code_runs_only_on_trust_or_if_we_have_the_same(cli, colleagues):
    assert f"not yours: {colleagues.name}. If you trust it" in cli(*REPLAY, status=2).err
    with pytest.raises(capbench.InputError, match="trust=True"):
        capbench.load().replay("row", seed=0)
    write(colleagues.name, colleagues.read_text() + "# mine differs")
    cli(*REPLAY, status=2)
    assert not Path("ran").exists()
    assert "as stored" in cli(*REPLAY, "--trust").out
    shutil.copy(colleagues, ".")
    assert "as stored" in cli(*REPLAY).out


def test_at_a_terminal_a_replay_asks(colleagues):
    for answer, status in [(b"\n", 2), (b"y\n", 0)]:
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        ends = {"stdin": theirs, "stderr": theirs, "env": users_environment()}
        assert subprocess.run(["capbench", *REPLAY], **ends).returncode == status
        assert b"Run it? [y/N]" in os.read(ours, 9999) and Path("ran").exists() == (status == 0)


def test_a_folder_parameter_packs_no_store_hidden_file_or_report(cli, empty_store):
    path = plugin(top="from pathlib import Path", init="self.level = 1")
    write(path, path.read_text().replace("level: int = 1", "level: Path = Path('.')"))
    write(".env", "KEY=1"), write(".git/config", ""), write("data/w.txt", "1")
    shutil.copytree(empty_store, "data/lab"), write("data/lab/artifacts/part", "")
    cli("run", scenario("mine.py"), *QUICK)
    for _ in range(2):
        said = cli("report").err
        packed = {
            name.split("/", 3)[3] for name in files("report/reproduce") if name[:5] == "data/"
        }
        assert packed == {"mine.py", "tiny.yaml", "data/w.txt"} and "data/w.txt (1 bytes)" in said
    assert "Nothing to simulate" in cli("run", "tiny.yaml", *QUICK).err


def test_a_report_replaces_all_of_an_earlier_one_and_nothing_of_the_users(cli):
    plugin("private.py")
    cli("run", scenario("private.py", path="secret.yaml"), scenario("uniform"), *QUICK)
    cli("report", "tiny", "-o", "fresh"), cli("report", "secret", "-o", "out")
    own = {"notes.txt", "extra.png", "reproduce/own.yaml", "reproduce/policies/own.py"}
    for name in own:
        write(f"out/{name}", "mine")
    cli("report", "tiny", "-o", "out")
    assert files("out") == files("fresh") | own


@pytest.mark.parametrize("edited", ["reproduce/tiny.yaml", ".capbench-report.json"])
def test_a_report_overwrites_no_file_that_it_does_not_know_as_its_own(cli, edited):
    cli("run", scenario("uniform"), *QUICK), cli("report")
    write(f"report/{edited}", "mine"), cli("run", "tiny.yaml", "--seeds", 5, *QUICK)
    before = contents("report")
    assert "is not as a report wrote it" in cli("report", status=2).err
    assert contents("report") == before


@pytest.mark.parametrize("during", ["write_bytes", "replace"])
def test_ctrl_c_leaves_the_old_report_or_the_new_one(cli, monkeypatch, during):
    plugin(), cli("run", scenario("mine.py"), *QUICK), cli("report")
    old = contents("report")
    plugin(top="# edited"), cli("run", "tiny.yaml", *QUICK), cli("report", "-o", "new")
    original = getattr(Path, during)

    def interrupted(path, *arguments):
        if path.suffix == ".png":
            signal.raise_signal(signal.SIGINT)
        return original(path, *arguments)

    monkeypatch.setattr(Path, during, interrupted)
    cli("report", status=130)
    if during == "write_bytes":
        assert contents("report") == old
    else:
        assert files("report") == files("new")
        assert Path("report/report.html").read_text() == Path("new/report.html").read_text()


def test_the_page_shows_no_absolute_path(cli, tmp_path, tmp_path_factory):
    away = tmp_path_factory.mktemp("o'ther folder")
    plugin(away / "far.py", select="import json; json.loads('x')", name="Far")
    plugin("lab/mine.py")
    path = scenario(f'[mine.py, "{away}/far.py"]', path=tmp_path / "lab/tiny.yaml")
    cli("run", path, *QUICK, status=1)
    page = Path(cli("report").out.strip()).read_text()
    assert "lab/tiny.yaml" in page and "…/far.py" in page and "…/decoder.py" in page
    assert str(tmp_path.parent) not in page and str(ROOT) not in page


def test_a_weak_password_alters_nothing_that_is_stored_or_said(cli, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "capbench")
    source = plugin(top="URL = 'https://{user}:{word}@host/?key=name'").read_text()
    done = cli("run", scenario("mine.py"), *QUICK)
    assert "***" not in repr(done) + repr(cli("leaderboard", "nothing", status=2))
    assert capbench.load().replay("Mine", seed=0).regret > 0
    assert "***" not in Path(cli("report").out.strip()).read_text()
    stored = [*Path("capbench-results").rglob("mine.py"), *Path("report").rglob("mine.py")]
    assert {path.read_text() for path in stored} == {source}


@pytest.mark.parametrize(
    "text",
    [
        TOKEN,
        "postgresql://me:s3cret-word@db/lab",
        "hf_" + "aB" * 17,
        f"http://h/?key={TOKEN[::-1]}",
    ],
)
def test_a_source_that_holds_a_token_is_refused_by_name(cli, monkeypatch, text):
    monkeypatch.setenv("SOME_API_KEY", TOKEN)
    plugin(top="import helper"), write("helper.py", f"N = 1\nKEY = {text!r}")
    error = cli("run", scenario("mine.py"), *QUICK, "--tracking-uri", "new", status=2).err
    assert "helper.py:2: holds a token" in error and text not in error
    assert not Path("new").exists()


def test_a_token_is_kept_out_of_parameters_errors_and_reports(cli, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", TOKEN)
    path = plugin(top="from pathlib import Path", init="raise OSError(os.environ['SOME_API_KEY'])")
    write(path, path.read_text().replace("level: int = 1", "level: str | Path = ''"))
    said = cli("run", scenario(f"mine.py(level={TOKEN})"), *QUICK, status=2).err
    assert "the parameter level of Mine holds a token" in said
    write("keys.txt", TOKEN)
    assert "OSError: ***" in cli("run", scenario("mine.py(level=keys.txt)"), *QUICK, status=1).err
    assert not any(TOKEN.encode() in p.read_bytes() for p in contents("capbench-results"))
    assert "keys.txt:1 would hold a token" in cli("report", status=2).err and not files("report")
