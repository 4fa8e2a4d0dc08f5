"""A new policy or environment to start from: one file, or an installable project."""

import keyword
import re
import shlex
import sys
from dataclasses import dataclass
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import jinja2

from capbench.errors import InputError
from capbench.plugins import registry
from capbench.plugins.kinds import POLICY, Kind
from capbench.plugins.versions import sources


class _Names(NamedTuple):
    """What a new plugin is called, as in my-idea, my_idea and MyIdea."""

    entry_point: str
    module: str
    class_name: str


def _is_taken_by_python(names: _Names) -> bool:
    """Tell whether a name is a keyword, or the module would hide one that is installed."""
    if keyword.iskeyword(names.module) or keyword.iskeyword(names.class_name):
        return True
    if names.module in sys.stdlib_module_names or names.module.startswith("capbench"):
        return True
    origin = getattr(find_spec(names.module), "origin", None)
    return origin is not None and sources.is_installed(Path(origin))


def _names_for(kind: Kind, given: str) -> _Names:
    """Return the forms of the name that the author gave, unless one of them would not work."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_ ][A-Za-z0-9]+)*", given):
        raise InputError(
            f"{given!r} cannot name a plugin. Start with a letter, and use letters, digits and -"
        )
    words = re.split(r"[-_ ]|(?<=[a-z])(?=[A-Z])", given)
    names = _Names(
        entry_point="-".join(words).lower(),
        module="_".join(words).lower(),
        class_name="".join(word[0].upper() + word[1:] for word in words),
    )
    if names.entry_point in registry.installed(kind):
        raise InputError(
            f"the {kind.noun} {names.entry_point} is installed already. Choose another name"
        )
    if _is_taken_by_python(names):
        raise InputError(f"Python already uses the name {names.module}. Choose another")
    return names


def _refuse_existing(paths: list[Path]) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already, and is left as it is. Choose another name")


def _write_template(template: str, file: Path, variables: dict[str, str]) -> None:
    source = resources.files(__package__).joinpath("templates", f"{template}.jinja")
    text = jinja2.Template(source.read_text("utf-8"), keep_trailing_newline=True).render(variables)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as output:
        output.write(text)


@dataclass
class _Scaffold:
    """The files to write, and the commands that their author runs next.

    Attributes:
        paths: the files and folders to tell the author of. None of them may exist yet.
        reference: what commands and scenarios call the plugin.
        templates: the name of each file's template.
    """

    paths: list[Path]
    reference: str
    templates: dict[Path, str]
    commands: list[list[str]]


def _single_file(names: _Names, folder: Path, source_template: str) -> _Scaffold:
    file = folder / f"{names.module}.py"
    return _Scaffold([file], reference=str(file), templates={file: source_template}, commands=[])


def _project(kind: Kind, names: _Names, folder: Path, source_template: str) -> _Scaffold:
    project = folder / names.entry_point
    templates = {
        project / "pyproject.toml": "pyproject.toml",
        project / "src" / names.module / "__init__.py": source_template,
        project / "tests" / f"test_{names.module}.py": f"{kind.noun}-test.py",
    }
    # Without the dot, pip would take a bare name for that of a package to download.
    path_for_pip = str(project) if project.is_absolute() else f"./{project}"
    install = ["pip", "install", "-e", path_for_pip]
    return _Scaffold([project], names.entry_point, templates, commands=[install])


def write(kind: Kind, target: Path, *, package: bool, compiled: bool) -> str:
    """Write the files beside `target`, overwriting nothing, and return what to do next."""
    names = _names_for(kind, target.name.removesuffix(".py"))
    source_template = f"{kind.noun}-compiled.py" if compiled else f"{kind.noun}.py"
    if package:
        scaffold = _project(kind, names, target.parent, source_template)
    else:
        scaffold = _single_file(names, target.parent, source_template)

    scaffold.commands.append(["capbench", f"check-{kind.noun}", scaffold.reference])
    if kind is POLICY:
        scaffold.commands.append(["capbench", "run", "quickstart", "--policy", scaffold.reference])
    else:  # An environment needs a scenario to be run in.
        scenario = target.parent / f"{names.entry_point}.yaml"
        scaffold.paths.append(scenario)
        scaffold.templates[scenario] = "scenario.yaml"
        scaffold.commands.append(["capbench", "run", str(scenario)])

    variables = {
        "name": names.entry_point,
        "module": names.module,
        "cls": names.class_name,
        "reference": Path(scaffold.reference).name,  # as seen from the scenario beside it
        "noun": kind.noun,
        "group": kind.group,
    }
    _refuse_existing([*scaffold.paths, *scaffold.templates])
    for file, template in scaffold.templates.items():
        _write_template(template, file, variables)
    written = " and ".join(map(str, scaffold.paths))
    return "\n  ".join([f"Wrote {written}. Next:", *map(shlex.join, scaffold.commands)])
