"""From a plugin's name to its code. It may be an entry point, a module, a file or a class."""

import re
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from capbench.errors import InputError, nearest
from capbench.plugins.finding import from_file, from_module, from_object
from capbench.plugins.kinds import POLICY, Kind
from capbench.plugins.versions.code import Code

_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<qualname>[\w.]+))?", re.DOTALL)
_MODULE = re.compile(r"(?P<module>[\w.]+):(?P<qualname>[\w.]+)")


def find(plugin: Any, folder: Path | None = None, kind: Kind = POLICY) -> Code:
    """Return the code of a plugin that is given by a name, or as a class or a function.

    A relative path or a local module is looked for in `folder`.
    """
    if not isinstance(plugin, str | Path):
        return _from_class_or_function(kind, plugin)
    name = str(plugin).strip()
    if match := _FILE.fullmatch(name):
        path = (folder or Path()) / Path(match["path"]).expanduser()
        return from_file(kind, path, match["qualname"])
    if match := _MODULE.fullmatch(name):
        folders = [Path.cwd()] if folder is None else [folder.resolve(), Path.cwd()]
        return from_module(kind, match["module"], match["qualname"], folders)
    return from_entry_point(kind, _entry_point_named(kind, name))


def _from_class_or_function(kind: Kind, plugin: Any) -> Code:
    """An installed plugin that has not been patched goes by the name of its entry point."""
    code = from_object(kind, kind.checked(plugin))
    target = f"{plugin.__module__}:{plugin.__qualname__}"
    for points in installed(kind).values():
        if code.reference and [point.value for point in points] == [target]:
            return replace(code, name=points[0].name, reference=points[0].name)
    return code


def _entry_point_named(kind: Kind, name: str) -> metadata.EntryPoint:
    if canonical(name) not in installed(kind):
        installed.cache_clear()  # It may have been installed since we looked.
    points = installed(kind).get(canonical(name))
    if not points:
        raise InputError(
            f"there is no {kind.noun} {name!r}. {nearest(canonical(name), installed(kind))} "
            f"Name one of your own as file.py:{'Class' if kind.base else 'function'}."
        )
    if len(points) > 1:
        rivals = " and ".join(f"{point.value} (from {provider(point)})" for point in points)
        raise InputError(f"the name {name!r} is taken by {rivals}. Name one as module:Class.")
    return points[0]


def from_entry_point(kind: Kind, point: metadata.EntryPoint) -> Code:
    """Return the code behind an entry point."""
    if not _MODULE.fullmatch(point.value.replace(" ", "")):
        raise InputError(f"the entry point {point.name} must be module:Class, not {point.value}")
    code = from_module(kind, point.module, point.attr)
    return replace(code, name=point.name, reference=point.name)


def canonical(name: str) -> str:
    """Return the form in which entry points' names are compared: lower case, and `-` for `_`."""
    return name.strip().lower().replace("_", "-")


@cache
def installed(kind: Kind = POLICY) -> dict[str, list[metadata.EntryPoint]]:
    """Return the entry points by canonical name, without importing any. Two may share a name."""
    by_name: dict[str, list[metadata.EntryPoint]] = {}
    for point in metadata.entry_points(group=kind.group):
        namesakes = by_name.setdefault(canonical(point.name), [])
        if all(other.value != point.value for other in namesakes):
            namesakes.append(point)
    return by_name


def provider(point: metadata.EntryPoint) -> str:
    """Return the name and the version of the distribution that an entry point comes from."""
    return f"{point.dist.name} {point.dist.version}" if point.dist else "an unknown package"
