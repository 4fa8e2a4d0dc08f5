"""The installed libraries that a plugin's own code imports, and their releases."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata

from capbench.plugins.versions.code import hashed
from capbench.plugins.versions.recorded import OURS, VERSIONS
from capbench.plugins.versions.sources import Source, imported_names

UNDERSTOOD = {
    "numpy": "numpy",
    "scipy": "scipy",
    "numba": "numba",
    "llvmlite": "llvmlite",
    "pandas": "pandas",
    "pydantic": "pydantic",
    "yaml": "pyyaml",
}
"""By module, the distributions that read files only in ways that we can see."""

BUILT_INS = "capbench_policies"
"""To a user's plugin that builds on them, the built-in plugins are a library of this name."""


def is_understood(package: str) -> bool:
    """Whether we can see all that a top-level package reads."""
    return package in UNDERSTOOD or package in OURS or package in sys.stdlib_module_names


def imported_libraries(sources: Sequence[Source]) -> tuple[str, ...]:
    """Return the top-level modules that some sources import, but for Python's and their own."""
    modules = [name for source in sources for name in imported_names(source.text)]
    packages = {module.partition(".")[0] for module in modules}
    their_own = {source.name.partition(".")[0] for source in sources}
    return tuple(sorted(packages - their_own - {*sys.stdlib_module_names, "capbench", ""}))


@cache
def _providers(modules: frozenset[str]) -> list[str]:
    by_module = metadata.packages_distributions() if modules else {}
    return sorted({provider for module in modules for provider in by_module.get(module, ())})


def versions_of(modules: Iterable[str]) -> dict[str, str]:
    """Return the version that this machine has of each distribution that provides some modules."""
    versions = {}
    for provider in _providers(frozenset(modules)):
        with suppress(metadata.PackageNotFoundError):  # it was removed since we looked
            versions[provider] = metadata.version(provider)
    return versions


def release_of(module: str) -> str:
    """Return what tells one installed release of a library from another.

    Two builds from one repository may share a version, so the hashes of their files count too.
    """
    if module in OURS:
        return hashed(*sorted(VERSIONS.values()))[:16]
    releases = []
    for provider, version in versions_of([module]).items():
        record = metadata.distribution(provider).read_text("RECORD") or ""
        lines = sorted(line for line in record.splitlines() if line.startswith(module))
        hashed_files = [line for line in lines if ",sha" in line and ".dist-info/" not in line]
        releases.append(f"{version} ({hashed(*hashed_files)[:8]})")
    return ", ".join(releases) or "missing"
