"""Text files, and the tables that spreadsheets and data frames save into them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from eigentrim.errors import InputError

MAX_TEXT_BYTES = 4 << 30
DELIMITERS = "\t;,| "
_HEADER_WITHIN = 50
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_FLOAT = re.compile(r"\d+[.,]0+|\d\.\d{18}e\+\d\d")  # as pandas and numpy save them

Row = tuple[int, list[str]]
"""A line number and that line's cells."""


def existing(path: str | Path) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path}: no such file")
    return found


def read_text(path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    if not path.is_file() or path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: expected a text file of at most {MAX_TEXT_BYTES >> 30} GiB")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: not a text file; save it as CSV in UTF-8")
    return text


def plain_name(cell: object) -> str:
    """A column name without its case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(cell).lower())


def column_of(header: Sequence[object], names: Sequence[str]) -> int | None:
    """The column called by the earliest of `names` that the header has."""
    plain = [plain_name(cell) for cell in header]
    return next((plain.index(name) for name in names if name in plain), None)


def rows(text: str, delimiter: str, origin: object, strict: bool = False) -> Iterator[Row]:
    """The rows that hold something, with cells stripped. A space stands for any white space."""
    lines = io.StringIO(text.replace("\t", " ") if delimiter == " " else text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{origin}, line {reader.line_num}: {error}; check the quotes") from error


def find_header(
    text: str, origin: object, *wanted: Sequence[str], strict: bool = False
) -> tuple[list[str], Iterator[Row]] | None:
    """The first row that names one column of each `wanted` kind, and the rows below it.

    `strict` refuses stray quotes, which would change free text or swallow rows.
    """
    for delimiter in DELIMITERS:
        table = rows(text, delimiter, origin)
        for line, cells in islice(table, _HEADER_WITHIN):
            whole_line = len(cells) == 1 and any(other in cells[0] for other in DELIMITERS[:-1])
            if not whole_line and all(column_of(cells, names) is not None for names in wanted):
                # A title such as "query and document labels" also splits into column names.
                below = next(table, None)
                if below is not None and (delimiter != " " or len(below[1]) == len(cells)):
                    return cells, (r for r in rows(text, delimiter, origin, strict) if r[0] > line)
                break
    return None


def clean_ids(cells: list[str], lines: Sequence[int], origin: object) -> list[str]:
    """Undo what a data frame does to a column of integers, and refuse what Excel does."""
    for line, cell in zip(lines, cells, strict=True):
        if not cell:
            raise InputError(f"{origin}, line {line}: an id is empty")
        if "E+" in cell and _ROUNDED.fullmatch(cell):
            raise InputError(
                f"{origin}, line {line}: a spreadsheet rounded the id {cell!r}; "
                "format the column as text and enter the ids again"
            )
    if not all(_FLOAT.fullmatch(cell) for cell in cells):
        return cells
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    for line, cell, number in zip(lines, cells, numbers, strict=True):
        if number >= 2**53 or not number.is_integer():
            raise InputError(f"{origin}, line {line}: the id {cell} was rounded to a float")
    return [str(int(number)) for number in numbers]
