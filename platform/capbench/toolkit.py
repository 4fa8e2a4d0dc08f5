"""What a package's own command needs to read, write and draw as capbench's commands do.

Importing it loads neither NumPy nor Matplotlib.

Attributes:
    MOST_ARMS, MOST_PLAYS: the most that an `Instance` may have.
    LARGEST_NUMBER: the greatest size of a reward, a utility, a cost or σ.
    MOST_SCENARIO_BYTES: the size of the largest scenario file that is read.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from capbench.common import limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from capbench.worlds.instance import Instance

__all__ = [
    "LARGEST_NUMBER",
    "MOST_ARMS",
    "MOST_PLAYS",
    "MOST_SCENARIO_BYTES",
    "apply_override",
    "check_scenario",
    "decode_text",
    "figure_text",
    "new_figure",
    "parse_overrides",
    "png_of",
    "suggestion",
    "write_file",
]

MOST_ARMS = limits.ARMS
MOST_PLAYS = limits.PLAYS
LARGEST_NUMBER = limits.MAGNITUDE
MOST_SCENARIO_BYTES = limits.FILE_BYTES


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the known word closest to an unknown one, or else all."""
    from capbench.errors import nearest

    return nearest(word, known)


def decode_text(content: bytes, path: Path) -> str:
    """Decode a file in UTF-8, UTF-16, UTF-32 or Windows-1252, and give it Unix line ends.

    Raises:
        InputError: if it is in none of those. The message names `path`.
    """
    from capbench.parsing.text import decoded

    return decoded(content, path)


def write_file(path: Path, content: bytes) -> None:
    """Write a file so that a kill or a full disk leaves the old one, and never half of the new."""
    from capbench_tracking.drafts import write_atomically

    write_atomically(path, content)


def parse_overrides(texts: Iterable[str]) -> dict[str, object]:
    """Read the texts of ``--set``: ``["plays=4"]`` gives ``{"instance.plays": 4}``.

    Raises:
        InputError: for an unknown key, a key given twice, or a value that cannot be read.
    """
    from capbench.scenario import overrides

    return overrides.parse_overrides(texts)


def apply_override(scenario: dict[str, object], key: str, value: object) -> None:
    """Put one item of `parse_overrides` into a scenario's mapping, as a file would have it."""
    from capbench.parsing.notation import number_in
    from capbench.scenario import overrides

    if key == "seeds" and isinstance(value, str):
        # `--set` keeps seeds as text, for the sake of `1..5`. A file has a count as a number.
        value = number_in(value) or value
    overrides.apply(scenario, key, value)


def check_scenario(
    text: str, path: Path, overrides: Mapping[str, object] | None = None
) -> "list[Instance]":
    """Check a scenario's YAML as ``capbench validate`` would, if it were saved at `path`.

    Returns:
        The `Instance` that seed 0 meets in each setting. A setting with an environment has none.

    Raises:
        InputError: for any mistake. The message has its line, or its key among the `overrides`.
    """
    from capbench.scenario.loading import load_text
    from capbench.scenario.setting import Family

    scenario = load_text(text, str(path), overrides)
    families = [setting.family for setting in scenario.settings]
    return [family.instance(0) for family in families if isinstance(family, Family)]


@contextmanager
def new_figure(width: float, height: float) -> "Iterator[Figure]":
    """Make a Matplotlib figure, in inches. Within its ``with`` block, capbench's style applies."""
    # This import comes first, because it guards Matplotlib's own against a bad MPLBACKEND.
    from capbench_tracking.plots.style import house_style

    with house_style():
        from matplotlib.figure import Figure

        yield Figure(figsize=(width, height), layout="constrained")


def figure_text(text: str) -> str:
    """Escape a user's text for a figure, so that it shows as typed and never as mathematics."""
    from capbench_tracking.plots.style import plain_text

    return plain_text(text)


def png_of(figure: "Figure", dpi: int) -> bytes:
    """Render a figure as a PNG. The same figure always gives the same bytes."""
    from capbench_tracking.plots.rendering import rendered

    return rendered(figure, "png", dpi)
