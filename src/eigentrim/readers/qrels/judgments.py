"""A table of judgments, whose columns are settled as the queries and documents become known."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from eigentrim.errors import InputError, some, warn
from eigentrim.ids import key_of
from eigentrim.readers import roles
from eigentrim.readers.qrels import clicks, grades, lists
from eigentrim.readers.roles import Find, Values
from eigentrim.readers.tables.objects import KEY, VALUE
from eigentrim.readers.tables.opening import read_table
from eigentrim.readers.tables.table import Expected, Table, is_blank, plain, words_of
from eigentrim.readers.text import note

Qrels = dict[str, dict[str, float]]
"""Query key -> document key -> grade."""

_QUERY = (*roles.QUERY_ID, *roles.QUERY_TEXT, "q")
_DOCUMENT = (*roles.DOCUMENT_ID, "document", "doc", "passage", "corpus", "d", "ratings")
_RELEVANT = {
    *("gold", "golden", "positive", "positives", "pos", "relevant", "answer", "expected"),
    *("truth", "correct"),
}
_NEGATIVE = {"negative", "negatives", "neg", "excluded"}
_NOT_RELEVANT = {
    *(*_NEGATIVE, "irrelevant", "non", "not", "rejected", "hard"),
    *("distractor", "distractors", "wrong", "false"),
    *("retrieved", "candidate", "candidates", "predicted", "top", "hits", "results", "rank"),
}
_RANK = ("rank", "position", "ranking")
_LABELS = Expected(
    (*_QUERY, *_DOCUMENT, *grades.NAMES, *clicks.NAMES, "id"),
    2,
    ("relevant_docs", "qrels", "queries"),
)
_ADVICE = "add a header with query_id, doc_id and relevance"


class Judgments:
    """`asked` names the column of a role; `worth` gives the grades of words."""

    def __init__(
        self, given: Any, asked: Mapping[str, str] = {}, worth: Mapping[str, float] = {}
    ) -> None:
        table = self.table = read_table(given, _LABELS, "the labels")
        self._worth, self._is_file = worth, isinstance(given, str | Path)
        if len(table.columns) < 2 and self._is_file:
            raise InputError(f"{table.origin}: no table of judgments found; {_ADVICE}")
        if not len(table):
            raise InputError(f"{table.origin}: there are no judgments below the header")
        self._fixed = {
            role: None if name == roles.NO_COLUMN else table.column(name)
            for role, name in asked.items()
            if role in ("query", "doc", "grade")
        }
        self.log = clicks.click_log(table, asked)
        self._correction = ""
        if self.log:
            table = self.table = self.log.table
            self._fixed |= {"grade": None, **self.log.columns}
            self._fixed |= {"doc": self.log.document} if self.log.document else {}
        self._trusted = "grade" in self._fixed or not self._is_file
        if not table.headed and not {"query", "doc"} <= self._fixed.keys():
            self._fixed = _by_position(table) | self._fixed
        self.query, self.asked = self._fixed.get("query") or "", asked
        self._spread: dict[str, Table] = {}

    def queries(self) -> set[str]:
        """A sample of the queries' ids, as far as names alone tell where they are."""
        names = [self.query] if self.query else self.table.named((*roles.QUERY_ID, "id", *_QUERY))
        return Values(self.table.columns[names[0]]).keys if names else set()

    def settle_queries(self, find: Find | None) -> None:
        table = self.table
        if self.query:
            return
        free = [n for n in self._free() if plain(n) not in _DOCUMENT and not self._is_relevant(n)]
        named = [name for name in table.named(_QUERY) if name in free]
        if len(free) > 1:
            columns = {name: Values(table.columns[name]) for name in free}
            columns = {name: values for name, values in columns.items() if values.keys}
            named = [name for name in named if name in columns]
            free = roles.by_evidence(columns, named, find, finest=False)
        self.query = roles.only(table, free, "the queries", "--columns query=NAME")

    def _free(self) -> list[str]:
        taken = {self.query, self._grade, *self._fixed.values()}
        names = [n for n in self.table.columns if n not in taken and not roles.is_index(n)]
        return [name for name in names if _NOT_RELEVANT.isdisjoint(words_of(name))]

    @staticmethod
    def _is_relevant(name: str) -> bool:
        """As in gold_ids or positive, but not answer or answer_start."""
        words = words_of(name)
        if _RELEVANT.isdisjoint(words) or words == ["answer"]:
            return False
        return words[-1] in (*_RELEVANT, *_DOCUMENT) or words[-1].endswith(("id", "s", "long"))

    @cached_property
    def _lists(self) -> dict[str, list[Any]]:
        table = self.table
        named = table.named(_DOCUMENT)

        def several(name: str) -> bool:
            lists_them = self._is_relevant(name) and not named
            return table.headed and (
                lists_them or name.lower().endswith(("ids", "docs", "documents"))
            )

        found = {name: lists.lists_in(table, name, several(name)) for name in table.columns}
        return {name: cells for name, cells in found.items() if cells is not None}

    @cached_property
    def _grade(self) -> str | None:
        if "grade" in self._fixed:
            return self._fixed["grade"]
        taken = [*self._fixed.values(), *self._lists]
        if len(self.table.columns) == 2:  # then "relevant" can only name the documents
            taken += self.table.named(["relevant"])
        return grades.column_of(self.table, [n for n in self.table.columns if n not in taken])

    @cached_property
    def candidates(self) -> dict[str, Values]:
        """The columns that may hold the documents."""
        names = [fixed] if (fixed := self._fixed.get("doc")) else self._free()
        if len(self._lists) > 1 and not fixed:
            names = [n for n in names if not grades.is_grade_name(n) or self._named({n})] or names
        kept = [name for name in (self.query, self._grade) if name]
        if self._lists and self.query and not Values(self.table.columns[self.query]).unique:
            kept = [name for name in self.table.columns if name not in self._lists]  # a verdict?
        for name in self._lists.keys() & names:
            self._spread[name] = lists.spread(self.table, name, self._lists, kept)
        columns = {n: Values(self._spread.get(n, self.table).columns[n]) for n in names}
        columns = {name: values for name, values in columns.items() if values.keys} or columns
        counters = [n for n, v in columns.items() if v.counter and n not in self._named(columns)]
        if len(self.table) > 1:  # an id of each row's own is the row's, wherever it stands
            counters += [n for n in self.table.named(["id"]) if n in columns and _dense(columns[n])]
        others = [v for name, v in columns.items() if name not in counters and not v.prose]
        if any(values.many for values in others):
            return {name: values for name, values in columns.items() if name not in counters}
        return columns

    def _named(self, columns: Collection[str]) -> list[str]:
        named = [*self.table.named(_DOCUMENT), *filter(self._is_relevant, columns)]
        return [name for name in dict.fromkeys(named) if name in columns]

    def documents(self, find: Find | None) -> str:
        columns = self.candidates
        found = list(columns)
        if len(found) > 1:
            found = roles.by_evidence(columns, self._named(columns), find, finest=True)
        if find and len(found) == 1 and not self._is_relevant(found[0]):
            found += self._picked_from(found[0], find)
        if find is None and "id" in map(plain, found):
            found = self.table.named(["id"])
        return roles.only(self.table, found, "the documents", "--columns doc=NAME")

    def _picked_from(self, pool: str, find: Find) -> list[str]:
        """Columns beside which `pool` may be just the documents that were looked at."""
        return [
            name
            for name, values in self.candidates.items()
            if name != pool and (self._is_relevant(name) or name in self._spread)
            if values.many and values.keys != self.candidates[pool].keys
            if values.share(find(values.keys)) > 0.9
        ]

    def every_document(self) -> set[str]:
        """Whatever any of the candidates holds."""
        columns = (self._spread.get(name, self.table).columns[name] for name in self.candidates)
        return {key for cells in columns for key in roles.keys_of(cells)}

    def say(self, document: str) -> None:
        used = {"queries": self.query, "documents": document, "grades": self._grade}
        used |= self.log.columns if self.log else {}
        parts = [f"{role} from {name!r}" for role, name in used.items() if name]
        if self.log:
            note(f"{self.table.origin}: a click log, with {', '.join(parts)}; {self._correction}")
            return
        usual = plain(self.query) in _QUERY and plain(document) in _DOCUMENT
        if self._grade and not self._worth and grades.is_reversed(self.table, self._grade):
            parts, usual = [*parts, "which marks those that are not relevant"], False
        if self.table.headed and (len(self.table.columns) > len(parts) or not usual):
            note(f"{self.table.origin}: {', '.join(parts)}")

    def graded(self, document: str) -> Qrels:
        table, grade = self._spread.get(document, self.table), self._grade
        if self.log:
            return self._clicked(self.log, table, document)
        if document in self._spread:
            others = [name for name in table.columns if name not in (self.query, document)]
            grade = grade or grades.column_of(table, [n for n in others if not self._named({n})])
        if "grade" not in self.asked and grade is None:
            self._require_no_verdicts(table, document)
        marks: list[Any] = [1.0] * len(table)
        if grade:
            marks = grades.grades_in(table, grade, self._worth)
        if grade and "grade" not in self.asked and len(set(marks)) == 1:  # they say nothing
            rivals = [n for n, cells in table.columns.items() if grades.is_scale(cells[:2000])]
            roles.only(table, [grade, *rivals], "the grades", "--columns grade=NAME")
        if None in marks:
            rated = [row for row, mark in enumerate(marks) if mark is not None]
            first = table.error(marks.index(None), "the grade is empty")
            if not rated:
                raise InputError(f"{first}, and so are all the others")
            warn(
                f"{first}; skipping the {len(marks) - len(rated):,} unrated rows of {len(marks):,}"
            )
            kept = {name: table.columns[name] for name in (self.query, document)}
            table, marks = replace(table, columns=kept).take(rated), [marks[row] for row in rated]
        queries, documents = (_keys(table, name) for name in (self.query, document))
        if grade and not self._trusted and plain(grade) not in grades.SURE_NAMES:
            self._require_no_run(grade, queries)
            grades.require_grades(table, grade, queries, marks)
        found: dict[str, dict[str, Any]] = {query: {} for query in dict.fromkeys(queries)}
        for row, (query, key, mark) in enumerate(zip(queries, documents, marks, strict=True)):
            if (earlier := found[query].setdefault(key, mark)) != mark:
                raise table.error(
                    row,
                    f"query {query!r} and document {key!r} are graded both {earlier:g} and "
                    f"{mark:g}; keep one",
                )
        return found

    def _clicked(self, log: clicks.ClickLog, table: Table, document: str) -> Qrels:
        if lacking := [name for name in log.columns.values() if name not in table.columns]:
            raise InputError(
                f"{table.origin}: {document!r} holds lists, but {some(lacking)} does not; "
                "give each document a row"
            )
        names = (self.query, document)
        table = replace(
            table, columns={n: table.columns[n] for n in (*names, *log.columns.values())}
        )
        # A log also has searches with no words, with no results, or with no click.
        blank = {cell for n in names for cell in set(table.columns[n]) if is_blank(cell)}
        if blank:
            pairs = enumerate(zip(*(table.columns[name] for name in names), strict=True))
            table = table.take([row for row, pair in pairs if blank.isdisjoint(pair)])
        if not len(table):
            raise InputError(f"{table.origin}: no row has both a query and a document")
        places = table.columns[log.position] if log.position else []
        if 0 < sum(gaps := list(map(is_blank, places))) < len(table) / 2:
            first = table.error(gaps.index(True), "the position is empty")
            warn(f"{first}; skipping {sum(gaps):,} such rows of {len(table):,}")
            table = table.take([row for row, gap in enumerate(gaps) if not gap])
        found, self._correction = log.graded(table, *(_keys(table, name) for name in names))
        return found

    def _require_no_run(self, grade: str, queries: list[str]) -> None:
        for name in self.table.named(_RANK):
            ranks = [grades.as_number(cell) for cell in self.table.columns[name][:20_001]]
            if plain(grade) == "score" and grades.are_ranks(queries, ranks):
                raise InputError(
                    f"{self.table.origin} has {name!r} and {grade!r}, so it is a run, not "
                    f"judgments; if {grade!r} does hold grades, say --columns grade={grade}"
                )

    def _require_no_verdicts(self, table: Table, document: str) -> None:
        """With no grades every pair is relevant, so no column may say otherwise."""
        positives = self._is_relevant(document)
        for at, name in enumerate(table.columns, 1):
            if name in (self.query, document) or self._is_no_verdict(table, name, document):
                continue
            if grades.may_be_grades(table, name, self.query, document, positives):
                raise InputError(
                    f"{table.origin}: column {at} may hold grades, or the ranks of a run; say "
                    f"--columns grade={name}, or grade=none if every row is relevant; "
                    f"{clicks.ADVICE}"
                )

    def _is_no_verdict(self, table: Table, name: str, document: str) -> bool:
        if roles.is_index(name) or plain(name) in ("iteration", "iter", "q0", *_QUERY):
            return True
        if _NEGATIVE.intersection(words_of(name)):
            return self._is_relevant(document)
        names_things = roles.is_id_name(name) or bool(self._named({name}))
        return names_things and Values(table.columns[name]).distinct > min(20, len(table) / 2)


def _dense(values: Values) -> bool:
    return values.unique and values.integers and max(map(int, values.keys)) <= values.rows


def _keys(table: Table, name: str) -> list[str]:
    return [key_of(i) if len(i) in (32, 36) else i for i in roles.ids_in(table, name)]


def _by_position(table: Table) -> dict[str, str | None]:
    """Without a header: pairs, triples with a grade, or TREC's four columns."""
    names = list(table.columns)
    if names == [KEY, VALUE] or len(names) == 2:
        return {"query": names[0], "doc": names[1], "grade": None}
    if len(names) == 3:
        return dict(zip(("query", "doc", "grade"), names, strict=True))
    second = table.columns[names[1]] if len(names) > 1 else []
    if "".join(map(str, second[:1])).startswith("qid:"):
        raise InputError(f"{table.origin} is in RankLib's format; save it as a table and {_ADVICE}")
    if len(names) == 6 and str(second[0]).upper() in ("Q0", "0"):
        raise InputError(f"{table.origin} is a TREC run, not judgments")
    if len(names) != 4:
        raise table.error(0, f"{len(names)} columns, where TREC's judgments have four; {_ADVICE}")
    # A TREC round is a small number; anything else there means another layout.
    rounds = {
        cell: 0 if cell in ("Q0", "q0") else grades.as_number(cell) for cell in map(str, second)
    }
    odd = [cell for cell, number in rounds.items() if number is None or number > 10]
    if odd or (any(rounds.values()) and Values(table.columns[names[0]]).counter):
        row = list(map(str, second)).index(odd[0]) if odd else 0
        raise table.error(row, f"four columns, but not TREC's ({some(odd or rounds)}); {_ADVICE}")
    return {"query": names[0], "doc": names[2], "grade": names[3]}


def read_qrels(given: Any) -> Qrels:
    """Judgments by the names of their columns alone, with every grade."""
    judgments = Judgments(given)
    judgments.settle_queries(None)
    return judgments.graded(judgments.documents(None))
