"""A file means the same in whichever encoding and with whichever line ends it was saved."""

import codecs
from pathlib import Path

import pytest

from capbench.scenario.loading import Overrides, load_all
from scenario_text import CLEAN, clean, meaning


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        f"# café\n{CLEAN}".encode("cp1252"),
    ],
)
def test_other_ways_to_save_it_mean_the_same(content):
    Path("mes scénarios").mkdir()
    Path("mes scénarios/été 1.yml").write_bytes(content)
    (scenario,) = load_all(["mes scénarios"], Overrides())
    assert scenario.name == "été 1"
    assert meaning(scenario) == meaning(clean())


@pytest.mark.parametrize("text", ["cost in €", "σ=0.5", "müller™", "a\u200bb"])
def test_utf_8_is_read_as_utf_8_however_odd_it_looks(text):
    Path("s.yaml").write_bytes(f"description: {text}\n{CLEAN}".encode())
    assert load_all(["s.yaml"], Overrides())[0].description == text


def test_a_file_that_is_not_unicode_is_never_read_without_a_word(caplog):
    content = f"description: café σ\n{CLEAN}".encode()
    Path("s.yaml").write_bytes(content)
    (scenario,) = load_all(["s.yaml"], Overrides())
    assert scenario.description == "café σ"
    assert not caplog.text

    Path("s.yaml").write_bytes(content + b"# it\x92s")
    (scenario,) = load_all(["s.yaml"], Overrides())
    assert scenario.description != "café σ"
    assert "s.yaml was read as cp1252" in caplog.text
