"""What is stored of an input tells when it has changed, and gives no value away."""

import os

import pytest

from commands import QUICK, plugin
from plugin_inputs import READ_LEVEL, regrets, set_text_file, sevens

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store", "no_figures")]


def test_a_file_is_known_by_its_content_whatever_its_time_and_size(cli):
    plugin(init=READ_LEVEL)
    for level, regret in [(2, 900), (5, 360)]:
        set_text_file(level)
        os.utime("w.txt", (0, 0))
        cli("run", sevens("mine.py"), *QUICK)
        assert regrets() == {"Mine": regret}


def test_the_store_has_no_value_of_a_variable(cli, monkeypatch, store):
    plugin(init="os.environ['KNOB']")
    monkeypatch.setenv("KNOB", "a-private-word")
    cli("run", sevens("mine.py"), *QUICK)
    contents = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    assert any(b"variable:KNOB" in content for content in contents)
    assert not any(b"a-private-word" in content for content in contents)
