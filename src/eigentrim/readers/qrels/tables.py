"""Judgments in delimited text, with or without a header."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from eigentrim.errors import InputError, some
from eigentrim.readers import text as texts
from eigentrim.readers.qrels.columns import (
    ADVICE,
    DOCUMENT,
    QUERY,
    Judgment,
    as_grade,
    find_columns,
    names_columns,
)
from eigentrim.readers.text import Row, column_of


def from_table(text: str, path: Path) -> Iterator[Judgment]:
    if found := texts.find_header(text, path, QUERY, DOCUMENT):
        header = found[0]
        table = [row for row in found[1] if row[1] != header and not _is_comment(row)]
    else:
        header, table = _headerless(text, path)
    query, document, grade = find_columns(header, [cells for _, cells in table], path)
    for line, cells in table:
        cells += [""] * (len(header) - len(cells))
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where {len(header)} are expected "
                f"({', '.join(header)})"
            )
    lines = [line for line, _ in table]
    return zip(
        (f"line {line}" for line in lines),
        texts.clean_ids([cells[query] for _, cells in table], lines, path),
        texts.clean_ids([cells[document] for _, cells in table], lines, path),
        (1 if grade is None else cells[grade] for _, cells in table),
        strict=True,
    )


def _is_comment(row: Row) -> bool:
    first = row[1][0]
    return first == "#" or first.startswith("# ") or (first[:1] == "#" and len(row[1]) == 1)


def _headerless(text: str, path: Path) -> tuple[list[str], list[Row]]:
    """A table with no header: pairs, triples with a grade, or TREC's four columns."""
    layouts = {
        2: ["query", "document"],
        3: ["query", "document", "grade"],
        4: ["query", "iteration", "document", "grade"],
    }

    def usual_width(delimiter: str) -> int:
        top = islice(texts.rows(text, delimiter, path), 200)
        widths = Counter(len(row[1]) for row in top if not _is_comment(row))
        return max(widths, key=lambda width: (widths[width], width), default=0)

    # Of two readings, such as "a b 0,5" by commas and by spaces, the one with a grade is right.
    widths = {delimiter: usual_width(delimiter) for delimiter in texts.DELIMITERS}
    fitting = [delimiter for delimiter, width in widths.items() if width in layouts]
    if not fitting:
        raise InputError(f"{path}: no table of judgments found; {ADVICE}")
    delimiter = next((d for d in fitting if widths[d] > 2), fitting[0])
    table = [row for row in texts.rows(text, delimiter, path) if not _is_comment(row)]
    while len(table[0][1]) == 1:  # a title
        table.pop(0)
    line, first = table[0]
    if names_columns(first):
        raise InputError(f"{path}: there are no judgments below the header")
    named = any(column_of(first, names[:4]) is not None for names in (QUERY, DOCUMENT))
    if named or (widths[delimiter] > 2 and as_grade(first[-1]) is None):
        raise InputError(f"{path}, line {line}: unknown columns {some(first)}; {ADVICE}")
    if widths[delimiter] == 4:
        for line, cells in table:
            # A TREC round is a small number; anything else there means another layout.
            round_ = 0 if cells[1:2] in (["Q0"], ["q0"]) else as_grade("".join(cells[1:2]))
            if round_ is None or round_ > 10 or (round_ and delimiter not in " \t"):
                raise InputError(f"{path}, line {line}: four columns, but not TREC's; {ADVICE}")
    return layouts[widths[delimiter]], table
