"""A new policy or environment to start from: one file, or an installable project."""

import keyword
import re
import shlex
import sys
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

import jinja2

from capbench.errors import InputError
from capbench.plugins import registry
from capbench.plugins.kinds import POLICY, Kind
from capbench.plugins.versions import sources


def _rendered(template: str, **names: str) -> str:
    text = (
        resources.files(__package__).joinpath("templates", f"{template}.jinja").read_text("utf-8")
    )
    return str(jinja2.Template(text, keep_trailing_newline=True).render(**names))


def _names(kind: Kind, given: str) -> tuple[str, str, str]:
    """The entry point, the module and the class: my-idea, my_idea and MyIdea."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_ ][A-Za-z0-9]+)*", given):
        raise InputError(
            f"{given!r} cannot name a plugin. Start with a letter, and use letters, digits and -"
        )
    words = re.split(r"[-_ ]|(?<=[a-z])(?=[A-Z])", given)
    name, module = "-".join(words).lower(), "_".join(words).lower()
    cls = "".join(word[0].upper() + word[1:] for word in words)
    if name in registry.installed(kind):
        raise InputError(f"the {kind.noun} {name} is installed already. Choose another name")
    origin = getattr(find_spec(module), "origin", None)
    is_library = module in sys.stdlib_module_names or (
        origin and sources.is_installed(Path(origin))
    )
    if is_library or module.startswith("capbench") or any(map(keyword.iskeyword, (module, cls))):
        raise InputError(f"Python already uses the name {module}. Choose another")
    return name, module, cls


def write(kind: Kind, target: Path, *, package: bool, compiled: bool) -> str:
    """Write the files beside `target`, overwriting nothing. Says what to do next."""
    name, module, cls = _names(kind, target.name.removesuffix(".py"))
    path = target.parent / (name if package else f"{module}.py")
    reference = name if package else str(path)
    names = {"name": name, "module": module, "cls": cls, "reference": Path(reference).name}
    names |= {"noun": kind.noun, "group": kind.group}
    scenario = target.parent / f"{name}.yaml"
    source = f"{kind.noun}-compiled.py" if compiled else f"{kind.noun}.py"
    files = {path: source}
    if package:
        files = {
            path / "pyproject.toml": "pyproject.toml",
            path / "src" / module / "__init__.py": source,
            path / "tests" / f"test_{module}.py": f"{kind.noun}-test.py",
        }
    if kind is not POLICY:  # an environment needs a scenario to be run in
        files[scenario] = "scenario.yaml"
    for new in (path, *files):
        if new.exists() or new.is_symlink():
            raise InputError(f"{new} exists already, and is left as it is. Choose another name")
    for file, template in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as output:
            output.write(_rendered(template, **names))
    steps = (
        [["pip", "install", "-e", str(path) if path.is_absolute() else f"./{path}"]]
        if package
        else []
    )
    steps.append(["capbench", f"check-{kind.noun}", reference])
    run = ["quickstart", "--policy", reference] if kind is POLICY else [str(scenario)]
    wrote = str(path) if kind is POLICY else f"{path} and {scenario}"
    return "\n  ".join(
        [f"Wrote {wrote}. Next:", *map(shlex.join, [*steps, ["capbench", "run", *run]])]
    )
