"""How a compressed collection is laid out in Qdrant: its vector names and its metadata."""

import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.ids import PointId, as_unsigned, is_uuid, key_of
from eigentrim.stores.codecs import Codec, require_half_range
from eigentrim.stores.qdrant import codecs, searching
from eigentrim.stores.qdrant.settings import strict_mode
from eigentrim.stores.state import State
from eigentrim.transform import Transform
from eigentrim.transform.record import FORMAT, sealed, unsealed

HEADER = "eigentrim"
STATE = "eigentrim_state"
LEASE = "eigentrim_lease"
WRITTEN = "eigentrim_written"
MIRRORED = "eigentrim_mirrored"
ORIGINAL_ID = "eigentrim_id"
VECTOR_PREFIX = "eigentrim-"
MIRROR_PREFIX = "eigentrim-mirror-"
"""An alias with this prefix and a target's name points at the source that it mirrors."""

_PART = "eigentrim_transform_{}"
_PART_CHARACTERS = 2_500_000  # each goes in a request of its own, under a 4 MB proxy limit
_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "eigentrim")


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    fingerprint: str
    vector: str
    """The name that applications know the vector by."""
    codec: Codec
    parts: int


class Incomplete(InputError):
    """The run that created the collection stopped before the whole transform was stored."""


@dataclass(frozen=True)
class Layout:
    transform: Transform
    vector: str
    codec: Codec
    strict: models.StrictModeConfigOutput | None = None

    @cached_property
    def stored(self) -> str:
        """The fingerprint in the name makes a request with a stale transform fail."""
        return f"{VECTOR_PREFIX}{self.transform.fingerprint}{'-r' if self.codec.rescore else ''}"

    @cached_property
    def full(self) -> str | None:
        """The name of the full-size copy that rescoring reads."""
        return f"{self.stored}-full" if self.codec.rescore else None

    @cached_property
    def names(self) -> list[str]:
        return [self.stored] if self.full is None else [self.stored, self.full]

    def renamed(self, name: str) -> str:
        return self.stored if name == self.vector else name

    def under(self, info: models.CollectionInfo) -> Self:
        """With the limits that the collection has now."""
        return replace(self, strict=strict_mode(info))

    def candidates(self, wanted: int, oversampling: int) -> int:
        return searching.candidates(self.strict, wanted, oversampling)

    def search_params(
        self, given: models.SearchParams | None, limit: int = 10
    ) -> models.SearchParams:
        old = given.model_dump(exclude_none=True) if given else {}
        more = old.get("quantization", {})
        new = searching.search_params(
            self.codec, self.strict, limit, old.get("hnsw_ef"), more.get("oversampling")
        )
        return models.SearchParams.model_validate(old | new)

    def vector_params(self, original: models.VectorParams | None) -> dict[str, models.VectorParams]:
        params = {self.stored: codecs.vector_params(self.codec, self.transform, original)}
        if self.full is not None:
            params[self.full] = codecs.full_copy_params(self.transform)
        return params

    def stored_vectors(self, originals: Floats, ids: list[Any] | None) -> dict[str, Floats]:
        stored = {self.stored: self.transform.documents(originals, ids)}
        if self.codec.name == "fp16" and not self.transform.unit_input:
            require_half_range(stored[self.stored], ids)
        if self.full is not None:
            stored[self.full] = originals
            if not self.transform.unit_input:
                require_half_range(originals, ids)
        return stored

    def metadata(self) -> list[dict[str, str]]:
        """The metadata, in pieces that each fit one request."""
        text = self.transform.to_json()
        parts = [text[at : at + _PART_CHARACTERS] for at in range(0, len(text), _PART_CHARACTERS)]
        header = Header(
            fingerprint=self.transform.fingerprint,
            vector=self.vector,
            codec=self.codec,
            parts=len(parts),
        )
        pieces = [{_PART.format(at): part} for at, part in enumerate(parts)]
        pieces[0][HEADER] = sealed(header)
        return pieces

    @classmethod
    def read(cls, info: models.CollectionInfo, name: str) -> Self | None:
        metadata = info.config.metadata or {}
        if HEADER not in metadata:
            return None
        what = f"the transform stored with {name!r}"
        header = unsealed(Header, metadata[HEADER], what)
        parts = [metadata.get(_PART.format(at)) for at in range(header.parts)]
        if None in parts:
            raise Incomplete(f"{what} is incomplete; if its migration was cut off, run it again")
        transform = Transform.from_json("".join(map(str, parts)), what)
        layout = cls(transform, header.vector, header.codec).under(info)
        vectors = info.config.params.vectors
        if not isinstance(vectors, dict) or layout.stored not in vectors:
            raise InputError(f"{what} belongs to other vectors than that collection holds")
        return layout


def read_state(info: models.CollectionInfo, name: str) -> State:
    text = (info.config.metadata or {}).get(STATE, "")
    return unsealed(State, text, f"the migration state of {name!r}")


def is_written(info: models.CollectionInfo) -> bool:
    return bool((info.config.metadata or {}).get(WRITTEN))


def qdrant_id(point_id: PointId, as_spelled: bool = False) -> PointId:
    """Qdrant takes unsigned integers and UUIDs. Any other id is hashed to a UUID.

    A server has one spelling for a UUID, but qdrant-client 1.19's embedded mode keeps any.
    """
    if isinstance(point_id, int) and 0 <= point_id < 2**64:
        return point_id
    key = key_of(point_id)
    if is_uuid(key):
        return point_id if as_spelled else key
    number = as_unsigned(key)
    return str(uuid.uuid5(_ID_NAMESPACE, key)) if number is None else number


def with_original_id(payload: dict[str, Any], point_id: PointId) -> dict[str, Any]:
    """Qdrant would round an integer beyond 64 bits, so that goes as a list of its digits."""
    wide = isinstance(point_id, int) and not -(2**63) <= point_id < 2**63
    return {**payload, ORIGINAL_ID: [str(point_id)] if wide else point_id}


def original_id(stored: Any, payload: dict[str, Any]) -> PointId:
    """Undo `qdrant_id`, taking the original out of the payload where it was kept."""
    point_id = stored if isinstance(stored, int) else str(stored)
    kept = payload.get(ORIGINAL_ID)
    if isinstance(kept, list) and str(kept)[2:-2].removeprefix("-").isdecimal():
        kept = int(kept[0])
    if isinstance(kept, int | str) and kept != point_id and qdrant_id(kept) == point_id:
        del payload[ORIGINAL_ID]
        return kept
    return point_id
