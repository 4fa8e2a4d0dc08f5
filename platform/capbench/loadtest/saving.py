"""Writing the scenario and its plot without losing a file."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from capbench.errors import InputError


def plot_path(output: Path) -> Path:
    """Where the plot of the scenario `output` goes."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o {output}: a scenario's name must end in .yaml or .yml")
    return output.with_suffix(".png")


def save(files: Mapping[Path, bytes], sources: Sequence[Path], force: bool) -> None:
    """Write each file whole. None is written if one would replace other content unasked."""
    try:
        for path, content in files.items():
            _check(path, content, sources, force)
        for path, content in files.items():
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".capbench-", dir=target.parent) as folder:
                whole = Path(folder, "new")
                whole.write_bytes(content)
                os.replace(whole, target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _check(path: Path, content: bytes, sources: Sequence[Path], force: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path}: is not a file. Choose another -o")
    if any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path}: is the load test itself. Choose another -o")
    if not force and path.read_bytes() != content:
        raise InputError(f"{path}: exists. Choose another -o, or add --force to replace it")
