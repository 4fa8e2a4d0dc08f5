"""A policy's file with parameters of the test's choosing."""

from commands import plugin, write


def typed_plugin(declaration, init, top=""):
    """Write `mine.py` with `declaration` as its parameters. Its `Config` is a record of a file."""
    top = f"import enum, dataclasses\nfrom pathlib import Path\n{top}"
    top += "\nConfig = dataclasses.make_dataclass('Config', [('file', Path)])"
    path = plugin(top=top, init=init)
    return write(path, path.read_text().replace("level: int = 1", declaration))
