"""A replay runs a colleague's code only with the user's consent."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

import capbench
from commands import QUICK, plugin, scenario, users_environment, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store")]
REPLAY = ["replay", "tiny", "--policy", "row", "--seed", "0", "-o", "f.png"]


def write_policy_scenario(mark):
    """Write `tiny.yaml` with a policy that runs `mark`, and return that policy's file."""
    scenario("{name: mine.py, label: row}")
    return plugin(top=mark)


def write_environment_scenario(mark):
    """Write `tiny.yaml` with an environment that runs `mark`, and return its file."""
    write("tiny.yaml", "{horizon: 9, environment: w.py, policies: {name: orch, label: row}}")
    instance = "capbench.Instance(capacity=[2], utility=[1], plays=3, sigma=1)"
    return write("w.py", f"import capbench\n{mark}\ndef w(rng, horizon): return {instance}")


@pytest.fixture(
    params=[write_policy_scenario, write_environment_scenario], ids=["policy", "environment"]
)
def colleagues_file(request, cli, empty_store, monkeypatch):
    """The code of a merged row, which makes the file `ran` when it runs. Its owner has our name."""
    mark = f"open({str(Path('ran').resolve())!r}, 'w').close()"
    shutil.copytree(empty_store, "theirs/capbench-results")
    with monkeypatch.context() as in_their_folder:
        in_their_folder.chdir("theirs")
        source_file = request.param(mark)
        cli("run", "tiny.yaml", "--seeds", 1, *QUICK)
    cli("merge", "theirs")
    Path("ran").unlink()
    return Path("theirs", source_file)


def test_a_colleagues_code_runs_only_on_trust_or_if_we_have_the_same(cli, colleagues_file):
    assert f"not yours: {colleagues_file.name}. If you trust it" in cli(*REPLAY, status=2).err
    with pytest.raises(capbench.InputError, match="trust=True"):
        capbench.load().replay("row", seed=0)
    write(colleagues_file.name, colleagues_file.read_text() + "# mine differs")
    cli(*REPLAY, status=2)
    assert not Path("ran").exists()
    assert "as stored" in cli(*REPLAY, "--trust").out
    shutil.copy(colleagues_file, ".")
    assert "as stored" in cli(*REPLAY).out


def replay_at_a_terminal(answer):
    """Type `answer` to a replay, and return its exit status and all that the terminal shows."""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = subprocess.run(
        ["capbench", *REPLAY], stdin=terminal, stderr=terminal, env=users_environment()
    )
    return done.returncode, os.read(keyboard, 9999)


def test_at_a_terminal_a_replay_asks(colleagues_file):
    status, shown = replay_at_a_terminal(b"\n")
    assert b"Run it? [y/N]" in shown
    assert status == 2
    assert not Path("ran").exists()

    status, shown = replay_at_a_terminal(b"y\n")
    assert b"Run it? [y/N]" in shown
    assert status == 0
    assert Path("ran").exists()
