"""The files of a data set in a folder, and the columns that their paths stand for."""

import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from eigentrim.errors import InputError, some
from eigentrim.ids import as_unsigned
from eigentrim.readers.tables.table import words_of
from eigentrim.readers.text import existing, note, suffix_of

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
_SERIAL = re.compile(r"[^/]*=[^/]*/|(?<![^\W_])([\da-f]{4,}|[a-z])(?![^\W_])|\d+")
"""What differs between the shards of one set: key=value folders, numbers, letters and hashes."""


def split_pattern(location: str | Path) -> tuple[Path, str | None]:
    """A path; or a folder, and a pattern such as *.parquet for the files at any depth in it."""
    path = Path(location).expanduser()
    if path.exists() or "*" not in str(path):
        return existing(path), None
    folder = next(parent for parent in path.parents if "*" not in str(parent))
    return existing(folder), str(path.relative_to(folder))


def shards_of(folder: Path, pattern: str | None, queries: bool) -> list[Path]:
    """The files that a `pattern` picks; with none, those of the documents or else the `queries`."""
    names = [file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file()]
    names = [name for name in names if not any(part[0] in "._" for part in name.parts)]
    names = [name for name in names if fnmatch(str(name), pattern or "*")]
    kinds = ([name for name in names if suffix_of(name) in suffixes] for suffixes in _FORMATS)
    if not (found := next(filter(None, kinds), None)):
        where = folder / (pattern or "")
        raise InputError(f"{where} holds no saved store, and no shards in a format that is read")
    return [folder / name for name in (found if pattern else _one_set(folder, found, queries))]


def _one_set(folder: Path, found: list[Path], queries: bool) -> list[Path]:
    words = {name: _words(name) for name in found}
    shared = set.intersection(*words.values())
    own = {name: words[name] - shared for name in found}
    shards = [f for f in found if not own[f] & _LABELS and bool(own[f] & _QUERIES) == queries]
    shards = shards or found
    sets = {"".join(words_of(_SERIAL.sub("", name.as_posix()))): name for name in shards}
    if len(sets) > 1:
        tops = {name.parts[0] for name in sets.values()}
        kinds = sorted(tops if len(tops) > 1 else map(str, sets.values()))
        raise InputError(
            f"{folder}: {some(kinds)} may hold different things; give the one that you mean or, "
            f"for all, '{folder / '*'}' in quotes"
        )
    if left := sorted({name.parts[0] for name in set(found) - set(shards)}):
        note(f"{folder}: {some({name.parts[0] for name in shards})}, leaving out {some(left)}")
    return shards


def _words(name: Path) -> set[str]:
    return set(words_of(_NUMBER.sub(" ", str(name))))


def require_no_ids(folder: Path) -> None:
    """For shards that have no ids of their own."""
    for file in sorted(folder.iterdir()) if folder.is_dir() else ():
        words = _words(Path(file.name))
        if file.is_file() and words & {"id", "ids", "docid", "docids"} and not words & _QUERIES:
            raise InputError(
                f"{folder}: the vectors have no ids, but {file.name} may hold them; give "
                f"--ids {file}, or --id-column none for row numbers"
            )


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
