"""A version of Numba or llvmlite that has not been tested stops capbench before it compiles."""

import tomllib
from pathlib import Path

import pytest

from capbench.compiling.tested_versions import TESTED
from commands import Program

PLAYING = """
import {library}
{library}.__version__ = "{version}"
import capbench
try:
    capbench.simulate("uniform", capbench.Instance(capacity=[9], utility=[1], plays=9, sigma=0))
except capbench.CapbenchError as error:
    print(error)
"""


def test_the_package_requires_the_versions_that_are_checked_at_run_time():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
    assert {tested.requirement for tested in TESTED} <= set(project["project"]["dependencies"])


@pytest.mark.parametrize(
    ("version", "is_tested"),
    [("0.61.0", True), ("0.68.12", True), ("0.60.9", False), ("0.69.0rc1", False), ("0+x", False)],
)
def test_a_version_is_compared_by_its_numbers(version, is_tested):
    assert TESTED[0].includes(version) is is_tested


@pytest.mark.slow
@pytest.mark.parametrize(("library", "version"), [("numba", "1.0.0"), ("llvmlite", "0.51.0")])
def test_an_untested_version_is_an_error_and_writes_nothing(tmp_path, library, version):
    program = PLAYING.format(library=library, version=version)
    cache = tmp_path / "cache"
    message = Program("-c", program, python=True, CAPBENCH_CACHE=str(cache)).wait().out
    assert message.startswith(f"capbench has not been tested with {library} {version}")
    assert "pip install 'numba>=" in message
    assert not cache.exists()
