"""One colour, dash and marker for each row, the same in every figure."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from capbench_tracking.errors import InputError, check_known

# Okabe and Ito's colours for the colour-blind, less their yellow, with three of Paul Tol's.
_COLOURS = (
    *("#D55E00", "#0072B2", "#56B4E9", "#009E73", "#CC79A7"),
    *("#E69F00", "#882255", "#332288", "#666666", "#000000"),
)
_DASHES: tuple[Any, ...] = (
    (),
    (6, 2),
    (3, 1.5),
    (6, 1.5, 1, 1.5),
    (1, 1.5),
    (3, 1.2, 1, 1.2, 1, 1.2),
    (10, 2),
    (10, 1.5, 3, 1.5),
    (2, 1, 2, 1, 6, 1),
    (4, 3),
)
_CHOICES: dict[str, Sequence[Any]] = {
    "color": _COLOURS,
    "linestyle": [(0, dash) for dash in _DASHES],
    "marker": "os^DvP*X<>",
}
_NAMED_DASHES = {
    name: _CHOICES["linestyle"][place]
    for place, names in {0: "solid -", 1: "dashed --", 3: "dashdot -.", 4: "dotted :"}.items()
    for name in names.split()
}
_EXAMPLES = {
    "color": "a colour, such as black or '#D55E00' in quotes",
    "linestyle": "solid, dashed, dashdot or dotted",
    "marker": "one of Matplotlib's, such as o, s or ^",
}
# For some labels, the places in those three lists that they try first.
_RESERVED = {
    "cap-ts": (0, 0, 0),
    "pc-capul": (1, 1, 1),
    "pc-capul-old": (2, 2, 2),
    "orch": (3, 3, 3),
    "mp-se-sa": (4, 5, 4),
    "etc-ucb": (5, 7, 5),
    "curve-ts": (6, 6, 6),
    "act-inf-cap": (7, 8, 7),
    "uniform": (8, 4, 8),
    "fixed": (9, 9, 9),
}

Style = Mapping[str, Any]


def line_styles(
    groups: Iterable[Iterable[str]], given: Mapping[str, Style] | None = None
) -> dict[str, dict[str, Any]]:
    """One colour, dash and marker for each name, where each group stands in a figure together.

    Up to ten names of a group differ in all three. Up to a hundred differ in dash or marker, which
    grey print keeps. A style follows from its name unless that would clash, or is `given`.
    """
    sets = [set(group) for group in groups]
    given = given or {}
    chosen: dict[str, dict[str, Any]] = {}
    for name in sorted(set().union(*sets), key=lambda n: (n not in given, n not in _RESERVED, n)):
        neighbours = set().union(*(group for group in sets if name in group))
        others = [chosen[other] for other in neighbours if other in chosen]
        chosen[name] = _style(name, given.get(name, {}), others)
    return chosen


def _style(name: str, given: Style, others: Sequence[Style]) -> dict[str, Any]:
    """What is `given`, and for the rest the choices that the `others` use least."""
    style: dict[str, Any] = {key: _NAMED_DASHES.get(value, value) for key, value in given.items()}
    if "color" in style:  # as ours are written, so that no other row takes it
        style["color"] = to_hex(style["color"]).upper()
    preferred = _RESERVED.get(name.removesuffix(" (tuned)")) or sha256(name.encode()).digest()
    first = dict(zip(_CHOICES, preferred, strict=False))
    for key in ("marker", "linestyle", "color"):
        choices = _CHOICES[key]
        used = [other[key] for other in others]
        with_my_marker = [other[key] for other in others if other["marker"] == style.get("marker")]
        start = first[key] % len(choices)
        in_turn = [*choices[start:], *choices[:start]]
        style.setdefault(key, min(in_turn, key=lambda c: (with_my_marker.count(c), used.count(c))))
    return style


def check_style(style: Style) -> None:
    """Refuse a user's style that Matplotlib cannot draw."""
    for key, value in style.items():
        check_known("a style has no key", key, _CHOICES)
        try:
            Line2D([], [], **{key: value if isinstance(value, str) else ...})  # type: ignore[arg-type]
        except (ValueError, TypeError):
            raise InputError(f"{key} must be {_EXAMPLES[key]}, not {value!r}") from None
