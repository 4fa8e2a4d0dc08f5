"""From a plugin's name to its code: entry points, modules, files and classes."""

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


def canonical(name: str) -> str:
    """Entry points match whatever their letter case, and with `_` for `-`."""
    return name.strip().lower().replace("_", "-")


@cache
def installed(kind: Kind = POLICY) -> dict[str, list[metadata.EntryPoint]]:
    """The entry points by canonical name. Nothing is imported."""
    found: dict[str, list[metadata.EntryPoint]] = {}
    for point in metadata.entry_points(group=kind.group):
        same_name = found.setdefault(canonical(point.name), [])
        if all(other.value != point.value for other in same_name):
            same_name.append(point)
    return found


def provider(point: metadata.EntryPoint) -> str:
    """The distribution that an entry point comes from."""
    return f"{point.dist.name} {point.dist.version}" if point.dist else "an unknown package"


def from_entry_point(kind: Kind, point: metadata.EntryPoint) -> Code:
    """The code behind an entry point."""
    if not _MODULE.fullmatch(point.value.replace(" ", "")):
        raise InputError(f"the entry point {point.name} must be module:Class, not {point.value}")
    return replace(
        from_module(kind, point.module, point.attr), name=point.name, reference=point.name
    )


def find(plugin: Any, folder: Path | None = None, kind: Kind = POLICY) -> Code:
    """The code of a plugin. A relative path or a local module is looked for in `folder`."""
    if not isinstance(plugin, str | Path):
        target = f"{kind.checked(plugin).__module__}:{plugin.__qualname__}"
        code = from_object(kind, plugin)
        names = [ps[0].name for ps in installed(kind).values() if [p.value for p in ps] == [target]]
        return (
            replace(code, name=names[0], reference=names[0]) if names and code.reference else code
        )
    name = str(plugin).strip()
    if match := _FILE.fullmatch(name):
        path = (folder or Path()) / Path(match["path"]).expanduser()
        return from_file(kind, path, match["qualname"])
    if match := _MODULE.fullmatch(name):
        folders = [Path.cwd()] if folder is None else [folder.resolve(), Path.cwd()]
        return from_module(kind, match["module"], match["qualname"], folders)
    if canonical(name) not in installed(kind):
        installed.cache_clear()  # it may have been installed since we looked
    points = installed(kind).get(canonical(name))
    if not points:
        raise InputError(
            f"there is no {kind.noun} {name!r}. {nearest(canonical(name), installed(kind))} "
            f"Name one of your own as file.py:{'Class' if kind.base else 'function'}."
        )
    if len(points) > 1:
        both = " and ".join(f"{point.value} (from {provider(point)})" for point in points)
        raise InputError(f"the name {name!r} is taken by {both}. Name one as module:Class.")
    return from_entry_point(kind, points[0])
