"""The installed plugins, described."""

import textwrap
from collections.abc import Iterator
from importlib.metadata import EntryPoint

from capbench.errors import InputError
from capbench.parsing.calls import spelled
from capbench.plugins import parameters, registry
from capbench.plugins.finding import summary_of
from capbench.plugins.kinds import Kind
from capbench.plugins.plain import plain


def _described(kind: Kind, point: EntryPoint) -> Iterator[str]:
    try:
        with registry.from_entry_point(kind, point).loaded() as plugin:
            summary, known = summary_of(plugin), parameters.signature(kind, plugin).parameters
    except InputError as error:
        yield f"broken: {str(error).splitlines()[-1]}"
        return
    yield summary or "(no docstring)"
    listed = [
        f"{name} (required)"
        if parameter.default is parameters.REQUIRED
        else f"{name}={spelled(plain(parameter.default))}"
        for name, parameter in known.items()
    ]
    yield f"parameters: {', '.join(listed) or 'none'}"


def listing(kind: Kind, width: int) -> str:
    """Each one's name, source, summary and parameters. A broken one stops nothing."""
    lines = []
    for _, points in sorted(registry.installed(kind).items()):
        for point in points:
            details = [
                *_described(kind, point),
                f"source: {point.value} ({registry.provider(point)})",
            ]
            if len(points) > 1:
                details.append("another plugin has this name too: use module:Class")
            lines.append(point.name)
            lines += [
                textwrap.fill(text, max(width, 40), initial_indent="  ", subsequent_indent="    ")
                for text in details
            ]
    return "\n".join(lines)
