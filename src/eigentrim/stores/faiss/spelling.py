"""Ids as few bytes, from which they come back exactly as they were written."""

import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Ints
from eigentrim.errors import InputError
from eigentrim.ids import PointId, key_of

OWN, INTEGER, TEXT, UUID, HEX, UPPER_UUID, UPPER_HEX = range(7)
"""The forms of an id. An `OWN` id is the point's label, and takes no bytes."""

HASH_PRIME = 2**32 - 5

_UUID = "[{0}]{{8}}(?:-[{0}]{{4}}){{3}}-[{0}]{{12}}"
_HEX = "[{0}]{{32}}(?:[{0}]{{8}})*"
_PACKED = re.compile(
    "|".join(f"({shape.format(case)})" for case in ("0-9a-f", "0-9A-F") for shape in (_UUID, _HEX))
)
_UUID_COLUMNS = np.delete(np.arange(40), [4, 29, 34])


class Keys(NamedTuple):
    """Ids, with what they are compared and found by. Making this checks them."""

    ids: Sequence[PointId]
    keys: list[str]
    hashes: Ints

    @classmethod
    def of(cls, ids: Sequence[PointId]) -> Keys:
        keys = list(map(key_of, ids))
        return cls(ids, keys, np.array(list(map(_hash_of, keys)), np.uint64))


def spelled(point_id: PointId, label: int) -> tuple[int, bytes]:
    if isinstance(point_id, int):
        return (OWN, b"") if point_id == label else (INTEGER, b"%d" % point_id)
    if len(point_id) >= 32 and (match := _PACKED.fullmatch(point_id)):
        return TEXT + (match.lastindex or 0), bytes.fromhex(point_id.replace("-", ""))
    return TEXT, _utf8(point_id)


def read(form: int, spellings: list[bytes]) -> list[Any]:
    """Ids that have one form, other than `OWN`."""
    if form == TEXT:
        return list(map(bytes.decode, spellings))
    if form == INTEGER:
        return list(map(int, spellings))
    texts = _uuids(spellings) if form in (UUID, UPPER_UUID) else list(map(bytes.hex, spellings))
    return texts if form < UPPER_UUID else list(map(str.upper, texts))


def _uuids(spellings: list[bytes]) -> list[str]:
    """All at once: put a hyphen after every four digits, and take out three in each id."""
    groups = np.frombuffer((b"".join(spellings).hex("-", 2) + " ").encode(), np.uint8)
    lines = groups.reshape(-1, 40).take(_UUID_COLUMNS, axis=1)
    lines[:, -1] = ord(" ")
    return lines.tobytes().decode().split()


def _hash_of(key: str) -> int:
    """32 bits by which an id is found. An `OWN` id's follow from its label."""
    if len(key) < 20 and key.isdecimal():
        return int(key) % HASH_PRIME
    return zlib.crc32(_utf8(key))


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InputError(f"the id {text!r} is not valid Unicode") from None
