"""Styled lines and aligned columns. All text passes through here, so none of it is ever markup or an escape."""

import sys
from collections.abc import Collection, Iterator, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from otelbridge.query.units import printable

type Piece = str | tuple[str, str]
"""Text, or text and a rich style."""
type Cell = Piece | list[Piece]
type _Row = tuple[list[Segment], ...]

_WIDTH_OF_A_PIPE = 100_000
_NARROWEST_COLUMN = 24
_GAP = "  "
_NEWLINE = Segment.line()


class Screen:
    """Gathers lines, and shows them on leaving its `with` block. rich's own tables take seconds on a long thread."""

    def __init__(self, console: Console | None = None, *, right: Collection[int] = (), flexible: int = 0) -> None:
        """The columns in `right` align right. The `flexible` one is cut short on a narrow screen."""
        self._right, self._flexible = right, flexible
        self._console = console or Console()
        self._width = self._console.width if console or sys.stdout.isatty() else _WIDTH_OF_A_PIPE
        self._lines: list[list[Segment] | _Row] = []

    def __enter__(self) -> Screen:
        return self

    def __exit__(self, *exception: object) -> None:
        self._console.print(Segments(self._laid_out()), end="", crop=False)

    def line(self, *pieces: Piece) -> None:
        self._lines.append(_segments(list(pieces)))

    def paragraph(self, label: Cell, text: str, style: str = "") -> None:
        """Wraps the text to the right of the label."""
        lead = _segments(label)
        indent = _length(lead)
        for line in printable(text).expandtabs(4).split("\n"):
            for part in _wrapped(line, max(self._width - indent, _NARROWEST_COLUMN)):
                self._lines.append([*lead, Segment(part, Style.parse(style) if style else None)])
                lead = [Segment(" " * indent)]

    def row(self, *cells: Cell) -> None:
        """A row of the screen's one table, whose columns line up across whatever is printed between rows."""
        self._lines.append(tuple(map(_segments, cells)))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        if not rows:
            return
        used = [any(_length(_segments(row[index])) for row in rows) for index in range(len(headers))]
        heading: list[Cell] = [(name if is_used else "", "dim") for name, is_used in zip(headers, used, strict=True)]
        for row in (heading, *rows):
            self.row(*row)

    def _laid_out(self) -> Iterator[Segment]:
        rows = [line for line in self._lines if isinstance(line, tuple)]
        widths = [max(map(_length, column)) for column in zip(*rows, strict=True)]
        if (excess := sum(width + len(_GAP) for width in widths if width) - len(_GAP) - self._width) > 0:
            widest = widths[self._flexible]
            widths[self._flexible] = max(widest - excess, min(widest, _NARROWEST_COLUMN))
        for line in self._lines:
            yield from self._aligned(line, widths) if isinstance(line, tuple) else line
            yield _NEWLINE

    def _aligned(self, row: _Row, widths: list[int]) -> Iterator[Segment]:
        space = ""
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - (length := _length(cell)))
            if length:
                yield Segment(space + padding if index in self._right else space)
                yield from cell if length <= width else _shortened(cell, width)
                space = _GAP if index in self._right else padding + _GAP
            elif width:
                space += padding + _GAP


def _segments(cell: Cell) -> list[Segment]:
    segments = []
    for piece in cell if isinstance(cell, list) else [cell]:
        text, style = (piece, "") if isinstance(piece, str) else piece
        if text:
            text = text if text.isprintable() else " ".join(printable(text).split())
            segments.append(Segment(text, Style.parse(style) if style else None))
    return segments


def _length(segments: list[Segment]) -> int:
    return sum(len(text) if text.isascii() else cell_len(text) for text, _, _ in segments)


def _shortened(segments: list[Segment], width: int) -> list[Segment]:
    kept, room = [], width - 1
    for text, style, _ in segments:
        if room > 0:
            kept.append(Segment(set_cell_size(text, min(room, cell_len(text))), style))
            room -= cell_len(text)
    return [*kept, Segment("…")]


def _wrapped(line: str, width: int) -> list[str]:
    if width > _WIDTH_OF_A_PIPE // 2 or cell_len(line) <= width:
        return [line]
    lines, used = list[str](), width
    for word in line.split(" "):
        if used + 1 + (length := cell_len(word)) <= width:
            lines[-1] += " " + word
            used += 1 + length
        else:
            lines += chop_cells(word, width) or [""]
            used = cell_len(lines[-1])
    return lines
