"""Tables in spreadsheet files."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from eigentrim.errors import InputError, some
from eigentrim.readers.tables.delimited import Row, from_rows, shape_of
from eigentrim.readers.tables.table import Expected, Table
from eigentrim.readers.text import note, read_bytes


def from_workbook(path: Path, expected: Expected) -> Iterator[Table]:
    """The one visible sheet whose header has the most of the expected names."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
        sheets = {
            sheet.name: _rows(_cells(book, sheet.name))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise InputError(f"{path}: not a readable workbook ({error})") from error
    shapes = {name: shape_of(rows, expected) for name, rows in sheets.items() if rows}
    marks = {name: expected.count(s.header or sheets[name][0][1]) for name, s in shapes.items()}
    best = [name for name, mark in marks.items() if mark == max(marks.values())]
    if len(best) != 1:
        raise InputError(f"{path}: expected one sheet with a table, not {some(best) or 'none'}")
    if len(shapes) > 1:
        note(f"{path}: the sheet {best[0]!r}")
    return from_rows(iter(sheets[best[0]]), shapes[best[0]], str(path))


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """A cell that is merged over several rows belongs to each of them."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    cells = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in merged:
        for row in cells[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _rows(values: Sequence[Sequence[object]]) -> list[Row]:
    rows = [(line, list(map(_text, cells))) for line, cells in enumerate(values, 1)]
    rows = [row for row in rows if any(row[1])]
    margin = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _text(cell: object) -> str:
    """A number as the spreadsheet shows it, which is to 15 digits."""
    return f"{cell:.15G}" if isinstance(cell, float) else str(cell)
