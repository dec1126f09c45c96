"""The files of a data set in a folder, and the columns that their paths stand for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from eigentrim.errors import InputError, some
from eigentrim.ids import as_unsigned
from eigentrim.readers.tables.table import words_of
from eigentrim.readers.text import note, suffix_of

_NUMBER = re.compile(r"\d+")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_FORMATS = (
    (".parquet", ".pq"),
    (".npy",),
    (".npz",),
    (".fvecs",),
    (".jsonl", ".ndjson"),
    (".csv", ".tsv"),
)
_QUERIES = {"queries", "query", "topics", "questions"}
_LABELS = {"qrels", "qrel", "labels", "judgments", "judgements", "groundtruth"}
_PARTS = {"corpus", "docs", "documents", "passages", "base", "train", "test", "dev", "validation"}


def shards_of(folder: Path, queries: bool = False) -> list[Path]:
    """The files that hold the documents, or else the `queries`, in the order of their names."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]
    kinds = ([file for file in files if suffix_of(file) in suffixes] for suffixes in _FORMATS)
    if not (found := next(filter(None, kinds), None)):
        raise InputError(f"{folder} holds no saved store, and no shards in a format that is read")
    words = {file: set(words_of(_NUMBER.sub(" ", str(file.relative_to(folder))))) for file in found}
    shared = set.intersection(*words.values())
    own = {file: words[file] - shared for file in found}
    shards = [f for f in found if not own[f] & _LABELS and bool(own[f] & _QUERIES) == queries]
    shards = shards or found
    # Folders called key=value are one table by design. Other names may tell things apart.
    places = {
        shard: [p for p in shard.relative_to(folder).parts if "=" not in p] for shard in shards
    }
    parts = {frozenset(_PARTS.intersection(words_of(" ".join(p)))): p[0] for p in places.values()}
    if suffix_of(shards[0]) in (".npy", ".npz", ".fvecs"):  # these have no columns to compare
        parts = {frozenset([_NUMBER.sub("", "/".join(p))]): p[0] for p in places.values()}
    if len(parts) > 1:
        raise InputError(
            f"{folder}: {some(parts.values())} may hold different things; give the one that you "
            "mean, or name them as shards of one set, such as part-01 and part-02"
        )
    if left := {file.relative_to(folder).parts[0] for file in set(found) - set(shards)}:
        note(f"{folder}: {some({p[0] for p in places.values()})}, leaving out {some(sorted(left))}")
    return shards


def require_one_order(shards: Sequence[Path]) -> None:
    """Some tools read part-10 before part-2 and some after, so row numbers would be a guess."""
    numbers = [list(map(int, _NUMBER.findall(str(shard)))) for shard in shards]
    if len({_NUMBER.sub("", str(shard)) for shard in shards}) == 1 and numbers != sorted(numbers):
        raise InputError(
            f"{shards[0].parent}: the shards sort one way as text and another by number, and have "
            "no id column; pad their numbers with zeros, as in part-02"
        )


def partitions(shard: Path, root: Path) -> dict[str, Any]:
    """The columns that folders called key=value stand for."""
    pairs = (part.split("=", 1) for part in shard.relative_to(root).parts[:-1] if "=" in part)
    return {unquote(key): _partition_value(unquote(value)) for key, value in pairs}


def _partition_value(text: str) -> int | str | None:
    number = as_unsigned(text)
    return None if text == _NO_PARTITION else text if number is None else number
