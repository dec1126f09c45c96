"""Files of query texts: a table, TREC topics, or one query a line."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from html import unescape
from pathlib import Path
from unicodedata import normalize

from eigentrim.errors import InputError
from eigentrim.readers import roles
from eigentrim.readers.tables.objects import KEY
from eigentrim.readers.tables.opening import read_table
from eigentrim.readers.tables.table import Expected, Table, is_blank, plain, words_of
from eigentrim.readers.text import existing, kind_of, note, read_text

_TEXT = (*roles.QUERY_TEXT, "text", "title")
_NAMES = (*_TEXT, *roles.QUERY_ID, *roles.OWN_ID, *roles.DOCUMENT_ID)
_TEXTS = Expected(_NAMES, members=("queries",), separators="\t", prose=True)
_ASKING = {"query", "queries", "question", "questions"}
_NUMBERED = re.compile(r"([\w.-]*\d[\w-]*)(\s*[:,;|]|[.)]? )\s*(.+)")
_QUOTED = re.compile(r'^"([^"]*[,;][^"]*)"$')
_TOPIC = re.compile(r"<top(?:ic)?\b", re.I)
_TOPIC_ID = re.compile(r'<num>\s*(?:Number:)?\s*([^\s<]+)|\b(?:number|id)="([^"]+)"', re.I)
_TOPIC_TEXT = re.compile(r"<(?:title|query)>\s*(?:Topic:)?([^<]+)", re.I)


def read_query_texts(
    location: str | Path, asked: Mapping[str, str], judged: Collection[str]
) -> tuple[list[str] | None, list[str]]:
    """The ids, if the file has them, and the texts. `judged` are the ids that the labels use."""
    path = existing(location)
    table = _topics(path) or read_table(path, _TEXTS)
    if not len(table):
        raise InputError(f"{path}: there are no queries")
    if not table.headed and "text" not in asked:
        table = _with_names(table)
    own = roles.query_id_column(table, asked.get("id"), judged)
    if own is None and table.unit == KEY and "id" not in asked:
        own = KEY
    name = table.column(asked["text"]) if "text" in asked else _text_column(table, own)
    if len(table.columns) > 1 + bool(own):
        note(f"{path}: texts from {name!r}, ids from {repr(own) if own else 'row numbers'}")
    for row, text in enumerate(table.columns[name]):
        if is_blank(text) or not isinstance(text, str | int):
            raise table.error(row, f"expected a query's text in {name!r}")
    texts = [normalize("NFC", str(text)).strip() for text in table.columns[name]]
    if own is None:
        # Labels may call a query by its text, as a log does again and again.
        by_text = len(set(texts)) < len(texts) and not set(judged).isdisjoint(texts)
        return None, list(dict.fromkeys(texts)) if by_text else texts
    # A table of judgments repeats each query.
    pairs = dict.fromkeys(zip(roles.ids_in(table, own), texts, strict=True))
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _text_column(table: Table, own: str | None) -> str:
    columns = {name: roles.Values(c) for name, c in table.columns.items() if name != own}
    named = [name for name in table.named(_TEXT) if name != own]
    named = [name for name in named if not columns[name].integers] or named
    texts = [n for n, v in columns.items() if v.worded and v.many and not roles.is_context(n)]
    # Passages are called text and title too, so those names do not beat other words.
    found = (
        [name for name in named if plain(name) in roles.QUERY_TEXT][:1]
        or [name for name in texts if _ASKING.intersection(words_of(name))]
        or list(dict.fromkeys(named[:1] + texts))
        or [name for name, values in columns.items() if values.prose]
        or list(columns)
    )
    return roles.only(table, found, "the queries' texts", "--columns text=NAME")


def _with_names(table: Table) -> Table:
    """Without a header there are texts, or ids and texts."""
    columns = list(table.columns.values())
    if len(columns) == 1 and table.textual:
        if len(table) > 1 and _TEXTS.count(columns[0][:1]):
            return replace(table, columns={"text": columns[0]}).take(range(1, len(table)))
        first, *rest = (text.split() for text in columns[0][:200])
        alone = len(first) == 1 and len(rest) > 10 and min(map(len, rest)) > 1
        if alone or (len(first) < 3 and _ASKING.intersection(words_of(columns[0][0])[-1:])):
            raise table.error(0, "is this a header? Call it query, or put such a line above it")
        if ".W" in columns[0][:9]:
            raise table.error(0, "this is the SMART format; save the ids and texts as a table")
        numbered = [found for text in columns[0] if (found := _NUMBERED.fullmatch(text))]
        if len({found[1] for found in numbered}) == len(table) > 1:
            if all(found[2] != " " for found in numbered):
                columns = [[f[1] for f in numbered], [_QUOTED.sub(r"\1", f[3]) for f in numbered]]
            elif len(table) > 4:
                raise table.error(0, "put a tab after each id; if these are none, add a line query")
    if len(columns) > 2 or (len(columns) == 2 and table.textual and roles.Values(columns[0]).prose):
        raise table.error(0, "expected an id and a text; add a header with query_id and text")
    return replace(table, columns=dict(zip(("id", "text")[-len(columns) :], columns, strict=True)))


def _topics(path: Path) -> Table | None:
    """TREC's topics, of which the titles are the queries."""
    if kind_of(path) != "text" or not (text := read_text(path)).lstrip().startswith("<"):
        return None
    ids, titles = [], []
    for number, topic in enumerate(_TOPIC.split(text)[1:], 1):
        name, title = _TOPIC_ID.search(topic), _TOPIC_TEXT.search(topic)
        if not name or not title:
            raise InputError(f"{path}, TREC topic {number}: expected a number and a title")
        ids.append(re.sub(r"^0+(?=\d+$)", "", name[1] or name[2]))  # judgments drop the zeros
        titles.append(unescape(" ".join(title[1].split())))
    if not ids and text.rstrip().endswith(">"):
        raise InputError(f"{path} is XML or HTML, but not TREC topics; save the queries as CSV")
    return Table(str(path), {"id": ids, "text": titles}, ids, "topic")
