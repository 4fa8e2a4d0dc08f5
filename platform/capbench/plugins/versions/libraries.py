"""The installed libraries that a plugin's own code imports, and their versions."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata

from capbench.plugins.versions.recorded import OURS
from capbench.plugins.versions.sources import Source, imported_names

_MODULE_OF = {"pyyaml": "yaml", "markdown_it_py": "markdown_it"}


def imported_by(sources: Sequence[Source]) -> set[str]:
    """The top-level modules that some sources import, but for Python's, ours and their own."""
    names = {name.partition(".")[0] for source in sources for name in imported_names(source.text)}
    own = (source.name.partition(".")[0] for source in sources)
    return names - {*sys.stdlib_module_names, *own, *OURS, ""}


@cache
def _dependencies() -> set[str]:
    needed = (line for line in metadata.requires("capbench") or () if "extra ==" not in line)
    names = (re.split(r"[^\w-]", line)[0].replace("-", "_") for line in needed)
    return {_MODULE_OF.get(name, name) for name in names}


def beyond_ours(sources: Sequence[Source]) -> tuple[str, ...]:
    """Those that capbench does not need itself. An upgrade of capbench moves the others."""
    names = imported_by(sources)
    return tuple(sorted(names and names - _dependencies()))


@cache
def _providers(modules: frozenset[str]) -> list[str]:
    known = metadata.packages_distributions() if modules else {}
    return sorted({provider for module in modules for provider in known.get(module, ())})


def versions_of(modules: Iterable[str]) -> dict[str, str]:
    """By distribution, the version that this machine has."""
    found = {}
    for provider in _providers(frozenset(modules)):
        with suppress(metadata.PackageNotFoundError):  # it was removed since we looked
            found[provider] = metadata.version(provider)
    return found
