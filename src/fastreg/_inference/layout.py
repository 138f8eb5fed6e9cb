"""A table of text cells, written as plain text, HTML, Markdown or LaTeX. Every cell stays text."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastreg._parameters import flag, integer, number

MAX_ROWS = 60  # that printing shows
_NOTE_WIDTH = 100  # characters, past which plain text wraps its notes
_MOST_DECIMALS = 6  # a number that needs more is written with an exponent
_EXPONENT_FROM = 1e10

_MARKDOWN_MARKS = re.compile(r"[\\`*_{}\[\]<>#!|~$&@]|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": "{`}",
        "²": r"\textsuperscript{2}",
        "χ": r"$\chi$",
    }
)


def decimals_for(sizes: Iterable[float], digits: int) -> int:
    """The decimals at which the smallest of these has so many significant digits. Sizes that
    `numeral` would give an exponent do not count."""
    smallest = min((size for size in sizes if _is_moderate(size)), default=1.0)
    wanted = digits - 1 - math.floor(math.log10(smallest))
    return min(max(wanted, 0), max(_MOST_DECIMALS, digits))


def _is_moderate(size: float) -> bool:
    return 10.0 ** (1 - _MOST_DECIMALS) <= size < _EXPONENT_FROM


def numeral(value: float, decimals: int, size: float, digits: int) -> str:
    """`size` is what the value must be read against, such as its standard error."""
    if math.isnan(value):
        return ""
    too_small = not _is_moderate(size) and abs(value) < 10.0 ** (digits - 1 - decimals)
    if abs(value) >= _EXPONENT_FROM or (value and too_small):
        return f"{value:.{digits}e}"
    return f"{value:z.{decimals}f}"


def p_numeral(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _one_line(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def _width(text: str) -> int:
    """In a terminal, where East Asian characters take two places and accents none."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


class Layout(NamedTuple):
    above: Sequence[str]
    header: Sequence[str]
    sections: Sequence[Sequence[Sequence[str]]]  # of rows, with a rule between two sections
    labels: int  # how many columns hold names, which go to the left
    below: Sequence[str]

    def _padded(self, escape: Any) -> list[list[list[str]]]:
        """The header as a section, and the others, with each column of one width."""
        sections = [
            [[escape(_one_line(cell)) for cell in row] for row in section]
            for section in [[self.header], *self.sections]
        ]
        rows = [row for section in sections for row in section]
        for j in range(len(self.header)):
            widest = max(_width(row[j]) for row in rows)
            for row in rows:
                gap = " " * (widest - _width(row[j]))
                row[j] = row[j] + gap if j < self.labels else gap + row[j]
        return sections

    def text(self) -> str:
        sections = self._padded(str)
        rule = "-" * _width("  ".join(sections[0][0]))

        def wrapped(notes: Sequence[str]) -> list[str]:
            width = max(len(rule), _NOTE_WIDTH)
            return [textwrap.fill(_one_line(n), width, subsequent_indent="  ") for n in notes]

        lines = [*wrapped(self.above), ""] if self.above else []
        for section in sections:
            lines += [*("  ".join(row).rstrip() for row in section), rule]
        return "\n".join(lines + wrapped(self.below))

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return _MARKDOWN_MARKS.sub(r"\\\g<0>", text)

        (header,), *sections = self._padded(escape)
        rule = [
            ":" + "-" * max(_width(cell) - 1, 2)
            if j < self.labels
            else "-" * max(_width(cell) - 1, 2) + ":"
            for j, cell in enumerate(header)
        ]
        rows = [header, rule, *(row for section in sections for row in section)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        # Two spaces at the end of a line keep the break.
        above, below = (
            "  \n".join(escape(_one_line(note).strip()) for note in notes)
            for notes in (self.above, self.below)
        )
        return "\n\n".join(filter(None, [above, table, below]))

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if j < self.labels else "right"};'
                f'white-space:pre">{html.escape(_one_line(text))}</{tag}>'
                for j, text in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        above, below = (
            f"<p>{'<br>'.join(html.escape(_one_line(note)) for note in notes)}</p>" if notes else ""
            for notes in (self.above, self.below)
        )
        body = "".join(
            f"<tbody>{''.join(line('td', row) for row in section)}</tbody>"
            for section in self.sections
        )
        table = f"<table><thead>{line('th', self.header)}</thead>{body}</table>"
        # These classes keep notebooks from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'

    def latex(self) -> str:
        """One box that needs no package, with the notes as paragraphs around a `tabular`."""

        def escape(text: str) -> str:
            return _one_line(text).translate(_LATEX).replace("--", "-{}-")

        def cell(text: str) -> str:
            found = re.fullmatch(r"(\(?)(-?)([\d.,e+-]*\d)(\)|\**) *", text)
            if found is None:  # after a line break, [ and * would be read as its options
                return "{}" * text.lstrip().startswith(("[", "*")) + escape(text)
            opening, sign, digits, end = found.groups()
            # What follows a number takes no room, which keeps the decimal points in line.
            end = rf"\rlap{{$^{{{end}}}$}}" if "*" in end else end and r"\rlap{)}"
            return opening + "$-$" * len(sign) + digits + end

        sides = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline"]
        for section in self._padded(cell):
            lines += [*(" & ".join(row) + r" \\" for row in section), r"\hline"]
        above, below = ([escape(n) + r"\par" for n in notes] for notes in (self.above, self.below))
        return "\n".join(
            [
                r"\noindent\begin{minipage}{\linewidth}",
                *above,
                r"\smallskip",
                *lines,
                r"\end{tabular}\par\smallskip\footnotesize",
                *below,
                r"\end{minipage}",
            ]
        )


class Style(NamedTuple):
    """How a user wants a table shown."""

    exp: bool = False
    level: float = 0.95
    digits: int = 2
    max_rows: int | None = None

    def shortened(self, count: int) -> tuple[range, list[str]]:
        """The rows to show, and a note if that is not all."""
        if self.max_rows is None or count <= self.max_rows:
            return range(count), []
        note = (
            f"{count - self.max_rows:,} more rows are left out: to_text() and to_frame() give all."
        )
        return range(self.max_rows), [note]


class Tabular:
    """Prints as a table, also in notebooks, and converts to other formats."""

    def _layout(self, style: Style) -> Layout:
        raise NotImplementedError

    def _styled(self, exp: bool, level: float, digits: int, max_rows: int | None) -> Layout:
        return self._layout(
            Style(
                flag("exp", exp),
                number("level", level, 0, 1, closed="neither"),
                integer("digits", digits, 1),
                None if max_rows is None else integer("max_rows", max_rows, 1),
            )
        )

    def to_text(
        self,
        *,
        exp: bool = False,
        level: float = 0.95,
        digits: int = 2,
        max_rows: int | None = None,
    ) -> str:
        """The table as plain text.

        Parameters
        ----------
        exp : bool, default=False
            Show exp(coef): odds ratios under the logit link, and rate ratios under the log link.
        level : float, default=0.95
            Of the confidence intervals.
        digits : int, default=2
            The significant digits of the smallest standard error. All share its decimals.
        max_rows : int, optional
            By default all. Printing shows 60.
        """
        return self._styled(exp, level, digits, max_rows).text()

    def to_html(
        self,
        *,
        exp: bool = False,
        level: float = 0.95,
        digits: int = 2,
        max_rows: int | None = None,
    ) -> str:
        """The table as HTML. The options are those of `to_text`."""
        return self._styled(exp, level, digits, max_rows).html()

    def to_markdown(
        self,
        *,
        exp: bool = False,
        level: float = 0.95,
        digits: int = 2,
        max_rows: int | None = None,
    ) -> str:
        """The table as Markdown. The options are those of `to_text`."""
        return self._styled(exp, level, digits, max_rows).markdown()

    def to_latex(
        self,
        *,
        exp: bool = False,
        level: float = 0.95,
        digits: int = 2,
        max_rows: int | None = None,
    ) -> str:
        """The table as LaTeX that needs no package. The options are those of `to_text`."""
        return self._styled(exp, level, digits, max_rows).latex()

    def __repr__(self) -> str:
        return self.to_text(max_rows=MAX_ROWS)

    def _repr_html_(self) -> str:
        return self.to_html(max_rows=MAX_ROWS)
