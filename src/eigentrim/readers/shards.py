"""The files of a Parquet data set, and the columns that they hold outside their data."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from eigentrim.errors import InputError
from eigentrim.ids import as_unsigned

_NUMBER = re.compile(r"\d+")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def shards_of(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = sorted(
        shard
        for shard in path.rglob("*.parquet")
        if shard.is_file() and not any(p[0] in "._" for p in shard.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"{path}: the folder holds no .parquet files")
    return found


def require_one_order(shards: list[Path]) -> None:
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


def named_ranges(schema: Any) -> dict[str, range]:
    """pandas saves an index of evenly spaced integers as metadata alone."""
    return {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and isinstance(index.get("name"), str)
    }
