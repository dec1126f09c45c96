"""Notes in a collection's metadata, which merges by key.

A long text goes first in parts of a new name, and then the one key that leads to them changes.
"""

import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from eigentrim.errors import InputError

PART_CHARACTERS = 2_500_000
"""Each part goes in a request of its own, under a 4 MB proxy limit."""
FOLLOW_SECONDS = 10.0
"""How often a reader that is in use looks for a new revision."""
_IN_PARTS = "parts "


def in_parts(text: str) -> list[str]:
    return [text[at : at + PART_CHARACTERS] for at in range(0, len(text), PART_CHARACTERS)]


def note_in(metadata: Mapping[str, Any], key: str) -> str | None:
    if (text := metadata.get(key)) is None or not str(text).startswith(_IN_PARTS):
        return None if text is None else str(text)
    parts = [metadata.get(f"{key}_{part}") for part in text.split()[1:]]
    if None in parts:
        raise InputError(f"the metadata key {key} is damaged: a part of it is missing")
    return "".join(map(str, parts))


class MetadataNotes(NamedTuple):
    prefix: str
    metadata: Callable[[], Mapping[str, Any]]
    update: Callable[[dict[str, Any]], object]
    """None removes a key."""

    def read(self, name: str) -> str | None:
        return note_in(self.metadata(), f"{self.prefix}_{name}")

    def write(self, name: str, text: str) -> None:
        key = f"{self.prefix}_{name}"
        older = [other for other in self.metadata() if other.startswith(f"{key}_")]
        if len(text) > PART_CHARACTERS:
            parts = {uuid.uuid4().hex[:12]: part for part in in_parts(text)}
            for part, characters in parts.items():
                self.update({f"{key}_{part}": characters})
            text = _IN_PARTS + " ".join(parts)
        self.update({**dict.fromkeys(older), key: text})
