"""From a policy's name to its code: entry points, modules, files and classes."""

import re
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

from capbench.errors import InputError, nearest
from capbench.model.policy import Policy
from capbench.plugins.finding import checked_class, from_class, from_file, from_module
from capbench.versioning.code import Code

GROUP = "capbench.policies"

_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<qualname>[\w.]+))?", re.DOTALL)
_MODULE = re.compile(r"(?P<module>[\w.]+):(?P<qualname>[\w.]+)")


def canonical(name: str) -> str:
    """Entry points match whatever their letter case, and with `_` for `-`."""
    return name.strip().lower().replace("_", "-")


@cache
def installed() -> dict[str, list[metadata.EntryPoint]]:
    """The entry points by canonical name. Nothing is imported."""
    found: dict[str, list[metadata.EntryPoint]] = {}
    for point in metadata.entry_points(group=GROUP):
        same_name = found.setdefault(canonical(point.name), [])
        if all(other.value != point.value for other in same_name):
            same_name.append(point)
    return found


def provider(point: metadata.EntryPoint) -> str:
    """The distribution that an entry point comes from."""
    return f"{point.dist.name} {point.dist.version}" if point.dist else "an unknown package"


def from_entry_point(point: metadata.EntryPoint) -> Code:
    """The code behind an entry point."""
    if not _MODULE.fullmatch(point.value.replace(" ", "")):
        raise InputError(f"the entry point {point.name} must be module:Class, not {point.value}")
    return replace(from_module(point.module, point.attr), name=point.name, reference=point.name)


# A built-in is imported once, so its code cannot change. Any other is read anew each time.
_built_in = cache(from_entry_point)


def find(policy: str | Path | type[Policy], folder: Path | None = None) -> Code:
    """The code of a policy. A relative path or a local module is looked for in `folder`."""
    if not isinstance(policy, str | Path):
        policy = checked_class(policy)
        target = f"{policy.__module__}:{policy.__qualname__}"
        code = from_class(policy)
        names = [ps[0].name for ps in installed().values() if [p.value for p in ps] == [target]]
        return (
            replace(code, name=names[0], reference=names[0]) if names and code.reference else code
        )
    name = str(policy).strip()
    if match := _FILE.fullmatch(name):
        return from_file((folder or Path()) / Path(match["path"]).expanduser(), match["qualname"])
    if match := _MODULE.fullmatch(name):
        folders = [Path.cwd()] if folder is None else [folder.resolve(), Path.cwd()]
        return from_module(match["module"], match["qualname"], folders)
    if canonical(name) not in installed():
        installed.cache_clear()  # it may have been installed since we looked
    points = installed().get(canonical(name))
    if not points:
        raise InputError(
            f"there is no policy {name!r}. {nearest(canonical(name), installed())} "
            "Name one of your own as file.py:Class."
        )
    if len(points) > 1:
        both = " and ".join(f"{point.value} (from {provider(point)})" for point in points)
        raise InputError(f"the name {name!r} is taken by {both}. Name one as module:Class.")
    is_ours = points[0].value.startswith("capbench_policies.")
    return (_built_in if is_ours else from_entry_point)(points[0])
