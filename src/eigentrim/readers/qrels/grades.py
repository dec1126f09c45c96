"""Grades: numbers, words or ticks; and the things that only look like grades."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from eigentrim.errors import InputError, some
from eigentrim.readers.roles import QUERY_TEXT, TEXT, Values, is_context, only
from eigentrim.readers.tables.table import Table, is_blank, plain, words_of

SURE_NAMES = (
    *("relevance", "rel", "grade", "label", "judgment", "judgement", "rating", "gain", "relevant"),
    *("isrelevant", "relevancegrade", "relevancelabel", "assessment", "verdict"),
)
NAMES = (*SURE_NAMES, "score", "relevancescore")
_SCALES: Sequence[dict[str, float]] = (
    {"x": 1},  # alone it is a tick, and beside a tick it is a cross
    {
        **dict.fromkeys(("true", "yes", "y", "1", "positive", "relevant", *"✓✔☑✅√+*👍"), 1),
        **dict.fromkeys(("false", "no", "n", "0", "negative", "irrelevant", *"x✗✘☐❌×-👎"), 0),
    },
    {"accepted": 1, "approved": 1, "rejected": 0},
    {f"l{level}": level for level in range(10)},  # NTCIR
    {"exact": 2, "partial": 1, "irrelevant": 0},  # WANDS
    {"e": 1, "s": 0.1, "c": 0.01, "i": 0},  # Amazon's ESCI, with the gains of its paper
    {"exact": 1, "substitute": 0.1, "complement": 0.01, "irrelevant": 0},
    {"highlyrelevant": 3, "relevant": 2, "partiallyrelevant": 1, "irrelevant": 0},
    {"perfect": 4, "excellent": 3, "good": 2, "fair": 1, "bad": 0, "poor": 0},
)
_AGAINST = re.compile(
    r"(is|hard)*((not?|non|ir|un|in|mis)(relevant|related|correct|match)"
    r"|neg(ative)?|reject(ed)?|wrong|bad|excluded?|distractor|offtopic)(label|flag|judge?ment)?"
)
_DATE = re.compile(r"\d{4}-?\d\d-?\d\d(\D|\d\d:|$)|\d\d?[./]\d\d?[./]\d{2,4}")
_MOST_GRADES = 101
_MOST_VERDICTS = 20


def is_grade_name(name: str) -> bool:
    words = words_of(name)
    qualified = words[-1:] and words[-1] in SURE_NAMES[:7] and words[0] not in ("not", "non")
    return plain(name).removesuffix("s") in NAMES or bool(qualified)


def column_of(table: Table, names: Sequence[str]) -> str | None:
    """Of these columns, the one that holds the grades: by its name, or by its words."""
    found = [name for name in names if plain(name).removesuffix("s") in NAMES]
    found = found or [name for name in names if is_grade_name(name)]
    found = found or [name for name in names if is_scale(table.columns[name][:2000])]
    # What is no hard negative may be an easy one.
    found = found or [n for n in names if is_reversed(table, n) and "hard" not in plain(n)]
    return only(table, found, "the grades", "--columns grade=NAME") if found else None


def is_reversed(table: Table, name: str) -> bool:
    """Whether this column ticks the rows that are not relevant."""
    if not _AGAINST.fullmatch(plain(name)):
        return False
    return _words(table.columns[name]) <= _SCALES[1].keys() - {"relevant", "positive"} | {
        "0.0",
        "1.0",
    }


def _words(cells: Iterable[Any]) -> set[str]:
    return {_word(cell) for cell in set(map(str, cells)) - {"", "None", "nan"}}


def as_number(cell: object) -> float | None:
    if isinstance(cell, bool):
        return float(cell)
    try:
        number = float(unicodedata.normalize("NFKC", str(cell)).replace("−", "-").replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def as_tick(cell: object) -> float | None:
    """1 or 0, for a word or a sign that says yes or no."""
    return {**_SCALES[1], "t": 1, "f": 0, "clicked": 1, "notclicked": 0}.get(_word(cell))


def _word(cell: object) -> str:
    word = re.sub(r"(?<=\w)[\s_-]+|\ufe0f", "", unicodedata.normalize("NFKC", str(cell)).lower())
    return re.sub(r"^no[tn]relevant$", "irrelevant", word.strip())


def grades_in(table: Table, name: str, given: Mapping[str, float]) -> list[float | None]:
    """None stands for a row that nobody has rated. Beside ticks, a blank is a verdict."""
    if not given and is_reversed(table, name):
        ticks = _grades_in(table, name, {})
        blank = None if 0 in ticks else 1.0
        return [blank if tick is None else 1 - tick for tick in ticks]
    return _grades_in(table, name, given)


def _grades_in(table: Table, name: str, given: Mapping[str, float]) -> list[float | None]:
    cells = table.columns[name]
    try:
        distinct = [cell for cell in dict.fromkeys(cells) if not is_blank(cell)]
    except TypeError:
        row = next(row for row, cell in enumerate(cells) if not isinstance(cell, Hashable))
        cause = f"the grade {some([cells[row]])} is not a number; give it a column of its own"
        raise table.error(row, cause) from None
    grades = {cell: as_number(cell) for cell in distinct}
    if not given and None not in grades.values():
        return list(map(grades.get, cells))
    words = {cell: _word(cell) for cell in distinct}
    own = {_word(word): grade for word, grade in given.items()}
    scale = own or next((s for s in _SCALES if s.keys() >= set(words.values())), {})
    grades = {c: float(scale[words[c]]) if words[c] in scale else g for c, g in grades.items()}
    if unknown := [cell for cell, grade in grades.items() if grade is None]:
        raise table.error(
            cells.index(unknown[0]),
            f"the grade {some(unknown[:1])} in {name!r} is not a number; fix it, or say what "
            f"{some(unknown, 9)} are worth, as in --grades 'good=1,off topic=0'",
        )
    blank = 0.0 if set(grades.values()) == {1} else None
    return [grades.get(cell, blank) for cell in cells]


def is_scale(cells: Iterable[Any]) -> bool:
    """Whether these words say by themselves how relevant something is, as yes and no do not."""
    words = _words(cells)
    telling = len(words) > 1 and not words.isdisjoint(("irrelevant", "rejected"))
    return telling and any(scale.keys() >= words for scale in _SCALES)


def may_be_grades(table: Table, name: str, query: str, document: str, positives: bool) -> bool:
    """Numbers or words, unless they are shown to be about each query or document alone.

    `positives` is whether the name of the documents' column says that they are relevant.
    """
    cells, values = list(map(str, table.columns[name])), Values(table.columns[name])
    distinct, words = len(set(cells)), _words(cells[:1000]) | values.keys
    if (values.counter and len(table) > 2) or all(map(_DATE.match, words)):
        return False
    numbers = any(as_number(cell) is not None for cell in cells[:1000]) and not values.prose
    few = distinct <= max(_MOST_VERDICTS, len(table) // 20)
    titled = positives or is_context(name) or not {*TEXT, *QUERY_TEXT}.isdisjoint(words_of(name))
    for keys in (table.columns[query], table.columns[document]):
        groups = len(set(keys))
        if len(set(zip(keys, cells, strict=True))) == groups:
            # Where no key repeats, only a name can say whose text this is.
            repeats, apart = len(table) - groups, distinct >= 0.9 * groups
            own_text = (apart or not few) if repeats > 2 else apart and titled
            if repeats >= groups or (own_text and not numbers):
                return False
    # Verdicts recur. What does not is a code, a path, or text that has the name of one.
    aside = distinct >= 0.9 * len(table) and (titled or (values.keys and not values.worded))
    return numbers or (distinct > 1 and (few or not aside))


def are_ranks(queries: Sequence[str], cells: Sequence[float | None]) -> bool:
    """Whether each query's rows are numbered."""
    rows: dict[str, list[float]] = {}
    for query, cell in zip(queries[:20_000], cells, strict=False):
        rows.setdefault(query, []).append(-1 if cell is None else cell)
    lists = list(rows.values())[: -1 if len(queries) > 20_000 else None]
    longest = max(map(len, lists), default=0)
    # A few grades may differ within every query too, but then the best comes first.
    ranks = [sorted(found) if longest > 4 else found for found in lists]
    numbered = (all(r == list(range(s, s + len(r))) for r in ranks) for s in (0, 1))
    return longest > 2 and len(lists) + longest > 5 and any(numbered)


def require_grades(
    table: Table, name: str, queries: Sequence[str], grades: Sequence[float | None]
) -> None:
    """A column whose name does not say so may hold a search engine's output, or more ids."""
    distinct = {grade for grade in grades if grade is not None}
    whole = all(float(grade).is_integer() for grade in distinct)
    if are_ranks(queries, grades):
        looks = "ranks, so this is a run"
    elif not whole and len(distinct) > _MOST_VERDICTS:
        looks = "similarities, so this is a run"
    elif whole and max(distinct, default=0) > _MOST_GRADES and not table.headed:
        looks = "ids, so these are triples (read the positives with --columns grade=none)"
    else:
        return
    raise InputError(
        f"{table.origin}: {name} looks like {looks}, not judgments; if it does hold grades, "
        f"say --columns grade={name.removeprefix('column ')}"
    )
