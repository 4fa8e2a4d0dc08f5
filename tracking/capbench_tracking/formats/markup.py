"""Sheets as Markdown and as LaTeX. Users' text stays text in both."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from pylatexenc.latexencode import UnicodeToLatexEncoder

from capbench_tracking.formats.sheets import Sheet, printable

# What pylatexenc leaves bare, though it is another glyph or, after a row's end, an option.
_LATEX = {"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\texttt{\char18}"}
_LATEX |= {character: f"{{{character}}}" for character in "[]*"}
_ENCODER = UnicodeToLatexEncoder(unknown_char_warning=False)
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;")


def _set(
    sheet: Sheet, columns: Sequence[str], escape: Callable[[str], str], bold: str
) -> list[list[str]]:
    """The header and the rows, with the best cells put into the pattern `bold`."""
    rows = [
        [
            bold % escape(cell) if (place, name) in sheet.best else escape(cell)
            for name, cell in zip(columns, cells, strict=True)
        ]
        for place, cells in enumerate(sheet.cells(columns))
    ]
    return [list(map(escape, columns)), *rows]


def as_markdown(sheets: Sequence[Sheet]) -> str:
    """Tables in GitHub's Markdown."""
    blocks = []
    for sheet in sheets:
        rule = ["---" if name in sheet.text_columns else "--:" for name in sheet.header]
        header, *body = _set(sheet, sheet.header, _markdown, "**%s**")
        blocks.append(f"### {_markdown(sheet.title)}")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body]))
        # A note begins with a label, which must not start a list or a quotation.
        blocks += [f"Note: {_markdown(note)}" for note in sheet.notes]
    return "\n\n".join(blocks) + "\n"


def _latex_character(character: str) -> str:
    marks = unicodedata.normalize("NFD", character)[1:]
    accented = ord(character) < 0x180 and len(marks) == 1 and marks[0] in _ACCENTS
    if character.isascii() or character in "ßøØæÆłŁ…±†" or "α" <= character <= "ω" or accented:
        return _LATEX.get(character) or str(_ENCODER.unicode_to_latex(character))
    # pdfLaTeX stops at a character that it has no font for, so it gets the code point.
    return rf"\ifdefined\Umathchar {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, one_line(text))))


def as_latex(sheets: Sequence[Sheet]) -> str:
    """Tables that need only booktabs. A wide sheet is set in its parts, to fit the page."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for sheet in sheets:
        lines += ["", r"\begin{center}\small", rf"\textbf{{{_latex(sheet.title)}}}\par\nobreak"]
        for columns in sheet.parts or [sheet.header]:
            header, *rows = (
                " & ".join(row) + r" \\" for row in _set(sheet, columns, _latex, r"\textbf{%s}")
            )
            sides = "".join("l" if name in sheet.text_columns else "r" for name in columns)
            lines += [r"\smallskip\setlength{\tabcolsep}{4pt}", rf"\begin{{tabular}}{{{sides}}}"]
            lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}\par"]
        lines += [rf"{{\footnotesize {_latex(note)}\par}}" for note in sheet.notes]
        lines.append(r"\end{center}")
    return "\n".join(lines) + "\n"
