"""`policies`, the list of installed plugins."""

import pytest

from capbench.plugins import registry
from commands import plugin, write


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Give a function that installs a distribution with some entry points of policies."""

    def add(distribution, *entry_points):
        folder = f"site/{distribution}-1.0.dist-info"
        write(f"{folder}/METADATA", f"Name: {distribution}\nVersion: 1.0\n")
        write(f"{folder}/entry_points.txt", "\n".join(["[capbench.policies]", *entry_points]))
        monkeypatch.syspath_prepend(tmp_path / "site")
        registry.installed.cache_clear()

    yield add
    registry.installed.cache_clear()


def test_a_broken_plugin_and_a_shared_name_stop_nothing_else(cli, install):
    write("site/fragile.py", "import no_such_library")
    plugin("site/first.py")
    plugin("site/second.py")
    install("one", "fragile = fragile:Mine", "twin = first:Mine")
    install("two", "Twin = second:Mine")
    listing = " ".join(cli("policies").out.split())
    assert "fragile broken: ModuleNotFoundError: No module named 'no_such_library'" in listing
    assert "parameters: level=1 source: first:Mine (one 1.0) another plugin has" in listing
    assert "parameters: delta=null, estimator=tight, priority=best-first" in listing
    assert listing.count("(a reconstruction)") == 3
    cli("validate", "quickstart")
    error = cli("run", "quickstart", "--policy", "twin", status=2).err
    assert "first:Mine (from one 1.0)" in error
    assert "second:Mine (from two 1.0)" in error
