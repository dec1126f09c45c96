"""Point ids. An id is an integer or text, and two ids are the same when their keys are."""

import re
import uuid
from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from eigentrim.errors import InputError, some

PointId = int | str

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}", re.IGNORECASE)
_UNSIGNED = re.compile(r"0|[1-9][0-9]{0,19}")


def is_uuid(text: str) -> bool:
    return len(text) in (32, 36) and _UUID.fullmatch(text) is not None


def as_unsigned(text: str) -> int | None:
    """The 64-bit integer that prints as exactly `text`, so "7" is one and "007" is not."""
    return number if _UNSIGNED.fullmatch(text) and (number := int(text)) < 2**64 else None


def key_of(point_id: PointId) -> str:
    """The text by which labels and stores agree on an id.

    A UUID's case and hyphens do not count: Qdrant returns one form, whichever it was given.
    """
    if isinstance(point_id, str):
        if not is_uuid(point_id):
            return point_id
        return point_id.lower() if "-" in point_id else str(uuid.UUID(point_id))
    return str(point_id)


def as_id(value: object) -> PointId:
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, str | uuid.UUID):
        return str(value)
    raise InputError(f"an id must be an integer, text or a UUID, not {value!r}")


def as_ids(values: Iterable[Any]) -> list[PointId]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"expected a list of ids, not the single value {values!r}")
    return [as_id(value) for value in values]


def require_distinct(ids: Iterable[PointId], what: str) -> None:
    repeated = [key for key, times in Counter(map(key_of, ids)).items() if times > 1]
    if repeated:
        raise InputError(f"duplicate ids in {what}: {some(repeated)}; each may appear once")
