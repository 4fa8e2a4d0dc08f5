"""The code that a cluster's nodes get: capbench itself, and plugins that are packages."""

import io
import zipfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from capbench.common.limits import SHIPPED_BYTES
from capbench.errors import InputError
from capbench.plugins.versions.code import Code
from capbench.plugins.versions.members import members
from capbench.plugins.versions.recorded import OURS
from capbench.scenario.scenario import Scenario

_BUILT_SUFFIXES = (".so", ".pyd")
_READABLE_BY_ALL = 0o644 << 16  # A zip file keeps a member's Unix mode in the upper half.


def archive_of(scenarios: Iterable[Scenario]) -> bytes:
    """Zip the packages that some scenarios need. The same code gives the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, folder in _package_folders(scenarios).items():
            _add_package(archive, name, folder)
    return content.getvalue()


def _package_folders(scenarios: Iterable[Scenario]) -> dict[str, Path]:
    """Return the folders of our own packages and of those that hold a plugin, by name."""
    folders = {}
    for name in OURS:
        init_file = getattr(find_spec(name), "origin", "")
        folders[name] = Path(init_file).parent
    for scenario in scenarios:
        for plugin in scenario.with_inner:
            folders |= _package_of(plugin.code)
    return folders


def _package_of(code: Code) -> dict[str, Path]:
    """Return the folder of a plugin's package by its name, or nothing if it needs none.

    A plugin that came by value or was named as a file travels in its entry alone. One in a package
    may need that package's data.
    """
    if code.pickled is not None or ".py:" in code.reference:
        return {}
    package_name = code.module.partition(".")[0]
    for source in code.snapshot.sources:
        if source.name == package_name and source.path.endswith("__init__.py"):
            return {package_name: Path(source.path).parent}
    return {}


def _add_package(archive: zipfile.ZipFile, name: str, folder: Path) -> None:
    paths = [path for _, path in members(folder)]
    if any(path.suffix in _BUILT_SUFFIXES for path in paths):
        return  # It was built for this machine, so the nodes must have it installed.
    if sum(path.stat().st_size for path in paths) > SHIPPED_BYTES:
        raise InputError(
            f"the package {name} is over {SHIPPED_BYTES // 10**6} MB, too large to ship. "
            "Name its policy as a file, and put its data on the nodes"
        )
    for path in paths:
        member = zipfile.ZipInfo(f"{name}/{path.relative_to(folder).as_posix()}")
        member.external_attr = _READABLE_BY_ALL
        archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
