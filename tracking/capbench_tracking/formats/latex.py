"""Sheets as LaTeX floats that need only booktabs. Users' text stays text, unless `Printed`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from pylatexenc.latexencode import UnicodeToLatexEncoder

from capbench_tracking.formats.markdown import one_line
from capbench_tracking.formats.printed import Printed
from capbench_tracking.formats.sheets import DASH, Sheet

# What pylatexenc leaves bare, though it is another glyph or, after a row's end, an option.
_BARE = {"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\texttt{\char18}"}
_BARE |= {character: f"{{{character}}}" for character in "[]*"}
_ENCODER = UnicodeToLatexEncoder(unknown_char_warning=False)
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_COLUMN = 234  # points: 3.25 inches, as most two-column pages have
_POINTS = dict.fromkeys(" ,.-()il", 2.7) | dict.fromkeys("$_^{}†", 0.0) | {"=": 7, "±": 5}
_FLOATS = 10  # LaTeX stops if too many are waiting for a page


def _character(character: str) -> str:
    marks = unicodedata.normalize("NFD", character)[1:]
    accented = ord(character) < 0x180 and len(marks) == 1 and marks[0] in _ACCENTS
    if character.isascii() or character in "ßøØæÆłŁ…±†" or "α" <= character <= "ω" or accented:
        return _BARE.get(character) or str(_ENCODER.unicode_to_latex(character))
    # pdfLaTeX stops at a character that it has no font for, so it gets the code point.
    return rf"\ifdefined\Umathchar {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"


def _symbol(character: str) -> str:
    command = str(_ENCODER.unicode_to_latex(character))
    return command if command.startswith(r"\ensuremath") else _character(character)


def _formula(text: str) -> str:
    """As it was typed, less what would end a cell or a line, or has no font."""
    return "$" + re.sub(r"(?<!\\)[&#%]|[^ -~]", lambda found: _symbol(found[0]), text) + "$"


def _plain(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_character, text)))


def _text(text: str) -> str:
    pieces = Printed(one_line(text)).pieces if isinstance(text, Printed) else [one_line(text)]
    return "".join(_formula(p) if place % 2 else _plain(p) for place, p in enumerate(pieces))


def _sentence(text: str, sheet: Sheet) -> str:
    """A title or a note, with names for print for what it begins with and for each `key=`."""
    first = max((n for n in sheet.printed if text.startswith(f"{n} ")), key=len, default="")
    rest = re.split(r"(\w+)(?==)", text.removeprefix(first))
    rest[1::2] = [sheet.printed.get(key, key) for key in rest[1::2]]
    return _text(Printed.of(sheet.printed.get(first, ""), *rest))


def _numbers(cells: Sequence[str]) -> Iterator[str]:
    """A column of figures, padded so that the signs ± stand in line."""
    halves = [cell.partition(" ± ")[2].removesuffix("†") for cell in cells]
    widest = max(halves, key=len, default="")
    for cell, half in zip(cells, halves, strict=True):
        text = _plain(cell.partition(" ± ")[0].removeprefix(">="))
        text = re.sub(r"(?<![\de])-(?=\d)", "$-$", text) if cell != DASH else "--"
        text = rf"$\geq${text}" if cell.startswith(">=") else text
        if half:
            padding = widest[: len(widest) - len(half)]
            text += r"\,$\pm$\," + (rf"\phantom{{{padding}}}" if padding else "") + half
            text += r"\rlap{$^\dagger$}" if cell.endswith("†") else ""
        yield text


def _tabular(sheet: Sheet, names: Sequence[str]) -> Iterator[str]:
    columns = []
    for name in names:
        cells = [row.get(name, DASH) for row in sheet.rows]
        is_text = name in sheet.text_columns
        own = [_text(sheet.printed.get(c, c)) for c in cells] if is_text else _numbers(cells)
        # Bold of the usual width, since the wide one would push the digits out of line.
        bold = r"{\fontseries{b}\selectfont %s}"
        columns.append([bold % c if (row, name) in sheet.best else c for row, c in enumerate(own)])
    heads = [_text(sheet.printed.get(name, name)) for name in names]
    sides = "".join("l" if name in sheet.text_columns else "r" for name in names)
    yield from (rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", r"\toprule")
    if sheet.spanning:
        yield rf"& \multicolumn{{{len(names) - 1}}}{{c}}{{{_text(sheet.spanning)}}} \\"
        yield rf"\cmidrule(l){{2-{len(names)}}}"
        heads[1:] = (rf"\multicolumn{{1}}{{c}}{{{head}}}" for head in heads[1:])
    yield from (" & ".join(heads) + r" \\", r"\midrule")
    yield from (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    yield from (r"\bottomrule", r"\end{tabular}\par\smallskip")


def _width(sheet: Sheet, names: Sequence[str]) -> float:
    """About how many points a tabular takes, in small type."""

    def points(cell: str) -> float:
        shown = re.sub(r"\\[a-zA-Z]+", "x", sheet.printed.get(cell, cell))
        return sum(_POINTS.get(c, 6.8 if c.isupper() else 4.7) for c in shown)

    columns = zip(names, *sheet.cells(names), strict=True)
    return sum(max(map(points, column)) + 8 for column in columns) - 8


def _float(sheet: Sheet, caption: str, label: str) -> Iterator[str]:
    parts = sheet.parts or [sheet.header]
    kind = "table*" if max(_width(sheet, part) for part in parts) > _COLUMN else "table"
    yield rf"\begin{{{kind}}}[tp]"
    yield r"\centering"
    yield rf"\caption{{{caption}}}"
    yield rf"\label{{tab:{label}}}"
    yield r"\smallskip\small\setlength{\tabcolsep}{4pt}"
    for part in parts:
        yield from _tabular(sheet, part)
    if notes := " ".join(_sentence(note, sheet) for note in sheet.notes):
        yield rf"\parbox{{\linewidth}}{{\footnotesize\raggedright {notes}}}"
    yield rf"\end{{{kind}}}"


def as_latex(sheets: Sequence[Sheet], caption: str | None = None) -> str:
    """A wide sheet spans both columns of a page, and a wider one is set in its parts.

    A `caption` is LaTeX, and takes the place of the title.
    """
    caption = caption and re.sub(r"(?<!\\)%", r"\\%", caption)  # it would hide the closing brace
    lines = [r"% Needs \usepackage{booktabs}."]
    uses: Counter[str] = Counter()
    for place, sheet in enumerate(sheets):
        label = re.sub(r"[^A-Za-z0-9.]+", "-", sheet.key).strip("-")
        uses[label] += 1
        if uses[label] > 1:
            label += f"-{uses[label]}"
        if place and place % _FLOATS == 0:
            lines.append(r"\clearpage")
        lines += ["", *_float(sheet, caption or _sentence(sheet.title, sheet) + ".", label)]
    return "\n".join(lines) + "\n"
