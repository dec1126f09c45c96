"""Tables in delimited text and in sheets: finding the separator, the header and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from eigentrim.errors import InputError
from eigentrim.readers.tables.table import CHUNK_ROWS, Expected, Table, names_for

Row = tuple[int, list[str]]
"""A line number and that line's cells."""

_SEPARATORS = "\t;,| "
_TOP = 200
_HEADER_WITHIN = 50
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,\uff0e]*([eE][-+]?\d+)?|\[.*", re.S)
_SWALLOWED = re.compile(r"\n[^\t\n]+\t")
_RULE = re.compile(r"\s*(:?-{3,}:?)?\s*")
_DIGIT = re.compile(r"\d")
csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))  # one cell may hold a whole vector


class Shape(NamedTuple):
    width: int
    header: list[str] | None = None
    after: int = 0
    """The rows begin below this line."""
    named: bool = False
    """The header has a name that was expected."""


def from_lines(
    lines: Iterator[str], origin: str, expected: Expected, is_csv: bool
) -> Iterator[Table]:
    top = list(islice(lines, _TOP))
    tops = {s: _filled(_rows(top, s, origin, True, False, False)) for s in _SEPARATORS}
    separator, shape = _dialect(tops, expected, _SEPARATORS if is_csv else expected.separators)
    quoted = bool(shape.header or is_csv or not expected.prose) or all(
        line[0] == '"' for line in top[shape.after :] if line.strip()
    )
    # Tab-separated files are often written with no thought of quotes. That matters only to prose.
    strict = expected.prose or separator != "\t"
    rows = _rows(chain(top, lines), separator, origin, quoted, strict, checked=not strict)
    return from_rows(rows, shape, origin)


def _rows(
    lines: Iterable[str], separator: str, origin: str, quoted: bool, strict: bool, checked: bool
) -> Iterator[Row]:
    """A space stands for any white space."""
    reader = csv.reader(
        (line.replace("\t", " ") for line in lines) if separator == " " else lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 0
    try:
        for cells in reader:
            # A stray quote swallows the rows that follow, separators and all.
            if checked and reader.line_num > line + 1 and any(map(_SWALLOWED.search, cells)):
                raise csv.Error("a quoted value runs on into the next rows")
            yield line + 1, cells
            line = reader.line_num
    except csv.Error as error:
        raise InputError(f"{origin}, line {line + 1}: {error}; check the quotes") from error


def _dialect(tops: dict[str, list[Row]], expected: Expected, loose: str) -> tuple[str, Shape]:
    shapes = {s: shape_of(top, expected, s == " ") for s, top in tops.items()}
    if named := [separator for separator, shape in shapes.items() if shape.named]:
        best = max(named, key=lambda s: (s != " ", expected.count(shapes[s].header or ())))
        return best, shapes[best]
    for separator in ";,":  # one column, with an empty one after it
        single = shapes[separator].width == shapes["\t"].width == 1
        if single and all(len(cells) > 1 for _, cells in tops[separator]):
            return separator, Shape(1)
    first = tops["\t"][0][1] if tops["\t"] else []
    if len(first) == 1 and expected.count(first) and shapes["\t"].width == 1:
        return "\t", Shape(1)
    # TREC files mix tabs and spaces.
    rounds = {"".join(cells[1:2]) for _, cells in tops[" "] if not _is_remark(cells, 0)}
    if " " in loose and shapes["\t"].width < 3 and rounds in ({"0"}, {"Q0"}):
        return " ", shapes[" "]
    for separator, shape in shapes.items():
        index = [cells[0] for line, cells in tops[separator] if line > shape.after]
        indexed = separator != " " and index == list(map(str, range(max(2, len(index)))))
        if shape.width > 1 and (separator in loose or indexed):
            return separator, shape
    return "\t", Shape(1)


def shape_of(rows: Iterable[Row], expected: Expected, spaced: bool = False) -> Shape:
    """Where the table is among the first rows, which may begin with titles and remarks."""
    top = _filled(islice(rows, _TOP))
    sizes = Counter(len(cells) for _, cells in top if not _is_remark(cells, 0))
    usual = max(sizes, key=lambda size: (sizes[size], size), default=0)
    top = [(line, _trimmed(cells)) for line, cells in top if len(cells) == usual or usual > 1]
    widths = Counter(len(cells) for _, cells in top if not _is_remark(cells, 0))
    width = max((size for size in widths if size <= usual), default=1)
    if width < 2:
        return Shape(1)
    full = [row for row in top if len(row[1]) > 1 and not _is_remark(row[1], width)]
    for at, (line, cells) in enumerate(top[:_HEADER_WITHIN]):
        if _is_data(cells) and len(cells) >= width:
            break
        # Further down, or where words are split, one name may be there by chance.
        needed = 1 if full and line <= full[0][0] and not spaced else 2
        fits = len(cells) == width if spaced else len(cells) > 1 and not _is_data(cells)
        names = expected.count(cell for cell in cells if len(cell) > 1 or len(cells) == 2 * needed)
        wider = any(len(c) > len(cells) and expected.count(c) > names for _, c in top[at:][:9])
        if fits and names >= needed and not wider:
            return Shape(len(cells), cells, line, named=True)
    if not full:
        return Shape(1)
    (line, first), below = full[0], [cells for _, cells in full[1:]]
    if _is_header(first, below):
        return Shape(len(first), first, line)
    return Shape(width, None, line - 1)


def _is_data(cells: list[str]) -> bool:
    """Whether it has numbers, other than those with which a data frame names its columns."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    numbered = numbers == list(map(str, range(len(numbers))))
    return bool(numbers) and not (numbered and (len(numbers) > 4 or not cells[0]))


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    """A header of unknown names still differs in kind from the rows below it."""
    if _is_data(first) or not below:
        return False
    test = _NUMBER.fullmatch if any(map(_DIGIT.search, first)) else _DIGIT.search
    columns = zip(*below, strict=False)
    return not first[0] or any(all(map(test, column)) for column in columns)


def _filled(rows: Iterable[Row]) -> list[Row]:
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells) and not _is_fence(cells)]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0)]


def _is_fence(cells: list[str]) -> bool:
    """As Markdown puts around a table, or below its header."""
    return (len(cells) == 1 and cells[0].startswith("```")) or all(map(_RULE.fullmatch, cells))


def _is_remark(cells: list[str], width: int) -> bool:
    first = cells[0]
    return width != 1 and first[:1] == "#" and (first[1:2] in ("", " ") or len(cells) == 1)


def from_rows(rows: Iterator[Row], shape: Shape, origin: str) -> Iterator[Table]:
    header, names = shape.header, names_for(shape.header, shape.width)
    body = _body(rows, shape, origin)
    while True:
        chunk = list(islice(body, CHUNK_ROWS))
        cells = zip(*(cells for _, cells in chunk), strict=True) if chunk else [()] * len(names)
        columns = {n: list(map(str.strip, c)) for n, c in zip(names, cells, strict=True)}
        yield Table(origin, columns, [line for line, _ in chunk], "line", bool(header), True)
        if len(chunk) < CHUNK_ROWS:
            return


def _body(rows: Iterator[Row], shape: Shape, origin: str) -> Iterator[Row]:
    width, header, after, _ = shape
    unusual = ("", "#", "`", " ", "\t", "\xa0")
    first = header and header[0]
    for line, cells in rows:
        if line <= after:
            continue
        if len(cells) != width or cells[0][:1] in unusual or cells[0] == first:
            size, cells = len(cells), _trimmed(cells)
            if not cells or cells == header or _is_fence(cells) or _is_remark(cells, width):
                continue
            if len(cells) > width or (size < width and not header):
                raise InputError(
                    f"{origin}, line {line}: {len(cells)} values where {width} are expected; "
                    "put quotes around a value that holds the separator"
                )
            cells += [""] * (width - len(cells))
        yield line, cells
