"""A table of labels that is a click log: which columns say so, and what they count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eigentrim.arrays import Floats
from eigentrim.errors import InputError, some
from eigentrim.readers import roles
from eigentrim.readers.qrels import grades, lists
from eigentrim.readers.qrels.position_bias import DEEPEST, Clicks, corrected
from eigentrim.readers.tables.table import Table, is_blank, plain, words_of

ROLES = ("position", "clicked", "impressions")
NAMES = (*ROLES, "clicks", "click", "rank")
EVERY_ROW = "all"
ADVICE = f"for a click log, --columns clicked=NAME, or clicked={EVERY_ROW} if every row is a click"

_CLICK = {"click", "clicks", "clicked", "clickthrough", "clickthroughs"}
_SHOWN = {"impressions", "impression", "imps", "impr", "views", "view", "shown", "displays"}
_COUNTING = {
    *("is", "was", "has", "got", "user", "bool", "flag", "label"),
    *("n", "num", "number", "of", "count", "cnt", "total", "sum", "times"),
}
_WHEN = {"at", "time", "timestamp", "ts", "date"}
_POSITION = {"position", "positions", "rank", "ranking", "pos", "slot", "ordinal"}
_EVENT = ("event", "eventtype", "eventname", "action", "actionname", "actiontype", "type")
_RESULTS = {"results", "result", "shown", "impressions", "ranking", "hits", "retrieved", "serp"}
_THINGS = (*roles.DOCUMENT_ID, "doc", "document", "url", "item", "product", "result", "resultid")
_CROSSED = {"x", "X", "", "None", "nan"}
"""Alone, a cross is a tick."""
_MOST_COUNTED = 1e12


@dataclass(frozen=True)
class ClickLog:
    table: Table
    """With a row for each document that was shown or clicked."""
    position: str | None
    clicked: str | None
    """None if every row is a click."""
    impressions: str | None
    document: str | None = None
    """Where the form of the log settles which column that is."""

    @property
    def columns(self) -> dict[str, str]:
        used = {"positions": self.position, "clicks": self.clicked, "impressions": self.impressions}
        return {role: name for role, name in used.items() if name}

    def graded(
        self, table: Table, queries: Sequence[str], documents: Sequence[str]
    ) -> tuple[dict[str, dict[str, float]], str]:
        """Each query's clicked documents, the best at 1; and what was done about positions."""
        pairs: dict[tuple[str, str], int] = {}
        pair = [pairs.setdefault(key, len(pairs)) for key in zip(queries, documents, strict=True)]
        clicks, shown = self._counted(table)
        position, first = self._positions(table)
        cells, cell = np.unique(np.array(pair) * DEEPEST + position, return_inverse=True)
        if not clicks.any():
            raise InputError(
                f"{table.origin}: {self.clicked!r} has no click, so nothing is relevant"
            )
        clicks = np.bincount(cell, clicks)
        # An event may be missing, and a document be clicked twice.
        looks = None if shown is None else np.maximum(np.bincount(cell, shown), clicks).clip(1)
        found = corrected(Clicks(cells // DEEPEST, cells % DEEPEST, clicks, looks))
        qrels: dict[str, dict[str, float]] = {}
        for (query, document), appeal in zip(pairs, found.appeal.tolist(), strict=True):
            if appeal:
                qrels.setdefault(query, {})[document] = appeal
        for query, appeals in qrels.items():
            best = max(appeals.values())
            qrels[query] = {d: float(f"{appeal / best:.3g}") for d, appeal in appeals.items()}
        said = [f"{clicks.sum():,.0f} clicks"]
        if self.position is None:
            said.append("with no positions to correct for")
        elif found.estimated:
            last = min(len(found.looked), 10)
            said.append(
                f"corrected for position (counted from {first}): by this log, result number {last} "
                f"is looked at {found.looked[last - 1]:.2f} times as often as the first"
            )
        else:
            why = "has only the clicks" if shown is None else "seldom moves a query's results"
            said.append(
                f"corrected for position (counted from {first}) by an assumed 1/rank, since a log "
                f"that {why} cannot show its own bias"
            )
        strays = f"; the clicks on {found.strays:,} pairs look stray, and are left out"
        return qrels, ", ".join(said) + strays * bool(found.strays)

    def _counted(self, table: Table) -> tuple[Floats, Floats | None]:
        """Each row's clicks, and its impressions if the log has those."""
        name = self.clicked
        clicks: Floats
        shown: Floats | None = None
        if name is None:
            clicks = np.ones(len(table))
        elif _has_events(table, name):
            clicks = _numbers(table, name, lambda cell: _is_event(cell, _CLICK), "an event")
            shown = _numbers(table, name, lambda cell: _is_event(cell, _SHOWN), "an event")
            shown = shown if shown.any() else None
        else:
            marked = _is_time(name) or set(map(str, table.columns[name])) <= _CROSSED
            read = (lambda cell: not is_blank(cell)) if marked else _count
            clicks = _numbers(table, name, read, "a count of clicks, or yes or no")
            if not clicks.all() and np.mean(clicks[clicks > 0] > 1 if clicks.any() else 0) < 0.25:
                shown = np.ones(len(table))  # otherwise they are sums, over who knows how many
        if self.impressions:
            shown = _numbers(table, self.impressions, _count, "a count of impressions")
            if 2 * np.count_nonzero(over := clicks > shown) > np.count_nonzero(clicks):
                raise table.error(
                    int(over.argmax()),
                    f"{name!r} is more than {self.impressions!r}, as in most rows with clicks; "
                    "choose with --columns clicked=NAME,impressions=NAME",
                )
        return clicks, shown

    def _positions(self, table: Table) -> tuple[Any, int]:
        """From 0, and the number that the log counts from. A mean position is rounded."""
        if self.position is None:
            return np.zeros(len(table), int), 1
        given = _numbers(table, self.position, grades.as_number, "a position")
        first = int(given.min() >= 1)
        return np.clip(np.round(given - first), 0, DEEPEST - 1).astype(int), first


def click_log(table: Table, asked: Mapping[str, str]) -> ClickLog | None:
    """None unless a column is about clicks, so a run is never taken for one."""
    if told := asked.keys() & set(ROLES):
        if "grade" in asked:
            raise InputError(f"--columns takes grade or, for a click log, {some(told)}; not both")
    elif "grade" in asked or table.named(grades.SURE_NAMES):
        return None
    taken = {table.column(n) for r, n in asked.items() if r in ("query", "doc")}
    names = [name for name in table.columns if name not in taken]

    def column(role: str, found: list[str]) -> str | None:
        if role in asked:
            none = EVERY_ROW if role == "clicked" else roles.NO_COLUMN
            return None if asked[role] == none else table.column(asked[role])
        return roles.only(table, found, f"the {role}", f"--columns {role}=NAME") if found else None

    about_clicks = [name for name in table.columns if not _CLICK.isdisjoint(words_of(name))]
    if log := _of_searches(table, about_clicks, asked):
        return log
    counts = [name for name in names if _counts(name, _CLICK)]
    if not table.named(_THINGS) and "doc" not in asked:  # "clicked" may say what was
        counts = [n for n in counts if plain(n) != "clicked" or _is_yes_or_no(table.columns[n])]
    counts = counts or [n for n in table.named(_EVENT) if _has_events(table, n)]
    counts = counts or [name for name in about_clicks if _is_time(name)]
    places = [name for name in names if _POSITION.intersection(words_of(name)[-1:])]
    if not (counts or "clicked" in asked or (about_clicks and (places or told))):
        if told:
            raise InputError(f"{table.origin}: no column says what was clicked; give, {ADVICE}")
        return None
    clicked = column("clicked", counts)
    # Only the name of the documents or of the positions can say that every row is a click.
    telling = any(name in places or _names_documents(name) for name in about_clicks)
    if not (clicked or "clicked" in asked or telling):
        return None
    shown = [name for name in names if _counts(name, _SHOWN) and plain(name) != "impression"]
    places = [name for name in places if plain(name) == "position"] or places
    position, impressions = column("position", places), column("impressions", shown)
    things = [name for name in about_clicks if name != clicked and _names_documents(name)]
    alone = len(things) == 1 and not (clicked or "doc" in asked)
    if alone and (
        rivals := table.named(_THINGS)
    ):  # a row an impression, beside the search's click?
        raise InputError(
            f"{table.origin}: any of {some([*things, *rivals])} may hold the clicked documents; "
            "choose with --columns doc=NAME"
        )
    return ClickLog(table, position, clicked, impressions, things[0] if alone else None)


def _of_searches(
    table: Table, about_clicks: list[str], asked: Mapping[str, str]
) -> ClickLog | None:
    """A row a search: its results in order, beside the ids that were clicked or a flag for each."""
    listed = {
        name: cells
        for name in table.columns
        if about_clicks and (cells := lists.lists_in(table, name, False)) is not None
    }
    results = [name for name in listed if name not in about_clicks]
    results = [name for name in results if _RESULTS.intersection(words_of(name))] or results
    clicks = [name for name in about_clicks if name in listed]
    if not results or not clicks:
        return None
    results = [table.column(asked["doc"])] if "doc" in asked else results
    clicks = [table.column(asked["clicked"])] if "clicked" in asked else clicks
    shown = roles.only(table, results, "the results", "--columns doc=NAME")
    clicked = roles.only(table, clicks, "the clicks", "--columns clicked=NAME")
    searches = [
        (lists.members(a)[0], lists.members(b)[0])
        for a, b in zip(*(listed.get(n, table.columns[n]) for n in (shown, clicked)), strict=True)
    ]
    flagged = all(len(a) == len(b) and _is_yes_or_no(b) for a, b in searches)
    rows, documents, positions, flags = list[int](), list[Any](), list[int](), list[Any]()
    for row, (hits, marks) in enumerate(searches):
        if not flagged:
            keys, chosen = list(map(str, hits)), set(map(str, marks))
            if _POSITION.intersection(words_of(clicked)) or not chosen <= set(keys):
                cause = f"{clicked!r} must list ids that are in {shown!r}, or hold 0 or 1 for each"
                raise table.error(row, cause)
            marks = [key in chosen for key in keys]
        rows += [row] * len(hits)
        documents += hits
        positions += range(1, len(hits) + 1)
        flags += marks
    order = f"the order of {shown}"
    rest = {name: cells for name, cells in table.columns.items() if name not in listed}
    spread = replace(table, columns=rest).take(rows)
    columns = {**spread.columns, shown: documents, order: positions, clicked: flags}
    return ClickLog(replace(spread, columns=columns), order, clicked, None, shown)


def _counts(name: str, what: set[str]) -> bool:
    words = set(words_of(name))
    return bool(words & what) and words <= what | _COUNTING


def _is_time(name: str) -> bool:
    """As clicked_at, which is empty where there was no click."""
    words = set(words_of(name))
    return bool(words & _WHEN) and words <= _CLICK | _WHEN


def _names_documents(name: str) -> bool:
    """As clicked_doc_id and ClickURL do, but not click_rate or click_id."""
    rest = "".join(word for word in words_of(name) if word not in _CLICK)
    return rest in _THINGS or plain(name) in ("clicked", "clickedid")


def _has_events(table: Table, name: str) -> bool:
    cells = table.columns[name]
    return plain(name) in _EVENT and any(_is_event(cell, _CLICK) for cell in set(map(str, cells)))


def _is_event(cell: object, kind: set[str]) -> bool:
    return not kind.isdisjoint(words_of(str(cell)))


def _is_yes_or_no(cells: Sequence[Any]) -> bool:
    return all(_count(cell) in (0, 1) for cell in set(map(str, cells)) - {"None", "nan"})


def _count(cell: object) -> float | None:
    if is_blank(cell):
        return 0
    number = grades.as_number(roles.tidied(cell) if isinstance(cell, str) else cell)
    return grades.as_tick(cell) if number is None else number


def _numbers(table: Table, name: str, read: Callable[[Any], float | None], what: str) -> Floats:
    cells = table.columns[name]
    try:
        values = {cell: read(cell) for cell in dict.fromkeys(cells)}
    except TypeError:
        raise InputError(
            f"{table.origin}: {name!r} holds lists, where each must be {what}"
        ) from None
    for cell, value in values.items():
        if value is None or not 0 <= value <= _MOST_COUNTED:
            raise table.error(cells.index(cell), f"{some([cell])} in {name!r} is not {what}")
    return np.fromiter(map(values.get, cells), float, len(cells))
