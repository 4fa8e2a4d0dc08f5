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


def _packages(codes: Iterable[Code]) -> dict[str, Path]:
    """A plugin named as a file travels in its snapshot alone; a package may need its data."""
    packages = {name: Path(getattr(find_spec(name), "origin", "")).parent for name in OURS}
    for code in codes:
        top = code.module.partition(".")[0]
        if code.pickled is None and ".py:" not in code.reference:
            for source in code.snapshot.sources:
                if source.name == top and source.path.endswith("__init__.py"):
                    packages[top] = Path(source.path).parent
    return packages


def archive_of(scenarios: Iterable[Scenario]) -> bytes:
    """A zip file that is the same, byte for byte, for the same code."""
    codes = (plugin.code for scenario in scenarios for plugin in scenario.with_inner)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, folder in _packages(codes).items():
            files = [file for _, file in members(folder)]
            if any(path.suffix in (".so", ".pyd") for path in files):
                continue  # built for this machine; the nodes must have it installed
            if sum(path.stat().st_size for path in files) > SHIPPED_BYTES:
                raise InputError(
                    f"the package {name} is over {SHIPPED_BYTES // 10**6} MB, too large to ship. "
                    "Name its policy as a file, and put its data on the nodes"
                )
            for path in files:
                member = zipfile.ZipInfo(f"{name}/{path.relative_to(folder).as_posix()}")
                member.external_attr = 0o644 << 16
                archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()
