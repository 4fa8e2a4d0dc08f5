"""A new policy or environment to start from: one file, or an installable project."""

import keyword
import re
import shlex
import sys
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
    if keyword.iskeyword(names.module) or keyword.iskeyword(names.class_name):
        return True
    if names.module in sys.stdlib_module_names or names.module.startswith("capbench"):
        return True
    origin = getattr(find_spec(names.module), "origin", None)
    return origin is not None and sources.is_installed(Path(origin))


def _names_for(kind: Kind, given: str) -> _Names:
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


def write(kind: Kind, target: Path, *, package: bool, compiled: bool) -> str:
    """Write the files beside `target`, overwriting nothing, and return what to do next."""
    names = _names_for(kind, target.name.removesuffix(".py"))
    source_template = f"{kind.noun}-compiled.py" if compiled else f"{kind.noun}.py"
    commands = []
    if package:
        path = target.parent / names.entry_point
        reference = names.entry_point
        templates = {
            path / "pyproject.toml": "pyproject.toml",
            path / "src" / names.module / "__init__.py": source_template,
            path / "tests" / f"test_{names.module}.py": f"{kind.noun}-test.py",
        }
        commands.append(["pip", "install", "-e", str(path) if path.is_absolute() else f"./{path}"])
    else:
        path = target.parent / f"{names.module}.py"
        reference = str(path)
        templates = {path: source_template}

    commands.append(["capbench", f"check-{kind.noun}", reference])
    if kind is POLICY:
        written = str(path)
        commands.append(["capbench", "run", "quickstart", "--policy", reference])
    else:  # An environment needs a scenario to be run in.
        scenario = target.parent / f"{names.entry_point}.yaml"
        templates[scenario] = "scenario.yaml"
        written = f"{path} and {scenario}"
        commands.append(["capbench", "run", str(scenario)])

    variables = {
        "name": names.entry_point,
        "module": names.module,
        "cls": names.class_name,
        "reference": Path(reference).name,
        "noun": kind.noun,
        "group": kind.group,
    }
    _refuse_existing([path, *templates])
    for file, template in templates.items():
        _write_template(template, file, variables)
    return "\n  ".join([f"Wrote {written}. Next:", *map(shlex.join, commands)])
