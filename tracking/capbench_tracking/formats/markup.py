"""Sheets as Markdown and as LaTeX. Users' text stays text in both."""

import re
import unicodedata
from collections.abc import Sequence

from capbench_tracking.formats.sheets import Sheet, printable

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    # After a row's end, LaTeX would read these as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "…": r"\dots{}",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma"
_GREEK += " tau upsilon phi chi psi omega"
_LATEX |= {
    letter: rf"\ensuremath{{\{name}}}"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψω", _GREEK.split(), strict=True)
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", _one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;")


def as_markdown(sheets: Sequence[Sheet]) -> str:
    """Tables in GitHub's Markdown."""
    blocks = []
    for sheet in sheets:
        rule = ["---" if i in sheet.text_columns else "--:" for i in range(len(sheet.header))]
        rows = [sheet.header, rule, *([_markdown(cell) for cell in row] for row in sheet.rows)]
        blocks.append(f"### {_markdown(sheet.title)}")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        # A note begins with a label, which must not start a list or a quotation.
        blocks += [f"Note: {_markdown(note)}" for note in sheet.notes]
    return "\n\n".join(blocks) + "\n"


def _latex_character(character: str) -> str:
    marks = unicodedata.normalize("NFD", character)[1:]
    accented = ord(character) < 0x180 and len(marks) == 1 and marks[0] in _ACCENTS
    if character in _LATEX or character.isascii() or character in "ßøØæÆłŁ" or accented:
        return _LATEX.get(character, character)
    # pdfLaTeX stops at a character that it has no font for, so it gets the code point.
    return rf"\ifdefined\Umathchar {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, _one_line(text))))


def as_latex(sheets: Sequence[Sheet]) -> str:
    """Tables that need only booktabs. A wide sheet is set as its two halves, to fit the page."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for sheet in sheets:
        lines += ["", r"\begin{center}\small", rf"\textbf{{{_latex(sheet.title)}}}\par\nobreak"]
        for columns in sheet.halves or [range(len(sheet.header))]:
            header, *rows = (
                " & ".join(_latex(row[i]) for i in columns) + r" \\"
                for row in [sheet.header, *sheet.rows]
            )
            sides = "".join("l" if i in sheet.text_columns else "r" for i in columns)
            lines += [r"\smallskip\setlength{\tabcolsep}{4pt}", rf"\begin{{tabular}}{{{sides}}}"]
            lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}\par"]
        lines += [rf"{{\footnotesize {_latex(note)}\par}}" for note in sheet.notes]
        lines.append(r"\end{center}")
    return "\n".join(lines) + "\n"
