"""How a compressed collection is laid out in Qdrant: its vector names and its metadata."""

import hashlib
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
from pydantic import BaseModel, ConfigDict
from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.ids import PointId, as_unsigned, is_uuid, key_of
from eigentrim.stores.batch import Batch
from eigentrim.stores.codecs import Codec, require_half_range
from eigentrim.stores.qdrant import codecs, turbo4
from eigentrim.stores.qdrant.notes import in_parts, note_in
from eigentrim.stores.qdrant.point import Point, as_batch
from eigentrim.stores.qdrant.settings import DISTANCES, dense_vectors, strict_mode
from eigentrim.stores.qdrant.storage import KINDS
from eigentrim.stores.state import State
from eigentrim.transform import Transform, revision
from eigentrim.transform.record import sealed, unsealed

HEADER = "eigentrim"
STATE = "eigentrim_state"
LEASE = "eigentrim_lease"
WRITTEN = "eigentrim_written"
MIRRORED = "eigentrim_mirrored"
LATE = "eigentrim_late"
VECTOR_EDITS = "eigentrim_vector_edits"
ORIGINAL_ID = "eigentrim_id"
VECTOR_PREFIX = "eigentrim-"
MIRROR_PREFIX = "eigentrim-mirror-"
"""An alias with this prefix and a target's name points at the source that it mirrors."""
GATE_PREFIX = "eigentrim-gate-"
"""Mirrored writes reach a target by such an alias, whose removal stops those that are late."""

_PART = "{}_transform_{}"
_ID_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "eigentrim")

_transforms = WeakValueDictionary[bytes, Transform]()
"""By their text, so that every name and key that leads to one shares it."""


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 2
    """1 unless queries have a matrix of their own, which readers of format 1 would pass over."""
    fingerprint: str
    vector: str
    """The name that applications know the vector by."""
    codec: Codec
    parts: int
    more: int = 0
    """How many further vectors are compressed, each with a header of its own."""


class Incomplete(InputError):
    """The run that created the collection stopped before the whole transform was stored."""


@dataclass(frozen=True)
class Layout:
    """Two that differ only in their revision are equal: a request made with either is right."""

    transform: Transform = field(compare=False)
    vector: str
    codec: Codec
    strict: models.StrictModeConfigOutput | None = None
    configured: dict[str, models.VectorParams] = field(default_factory=dict)
    """Every dense vector of the collection."""
    sparse: tuple[str, ...] = ()
    custom_shards: bool = False
    defers: bool = False
    """The server hides new points, and holds up an awaited write, until they are indexed."""
    mirrored: str | None = None
    """During a mirror, the target's real name."""
    more: tuple[Layout, ...] = ()
    """Those of the collection's further compressed vectors."""
    place: int = 0
    """Among the compressed vectors."""
    migrated: Transform | None = None
    """The transform as it is stored, before any revision."""
    cache: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """For what its users derive from it on every request."""

    @cached_property
    def stored(self) -> str:
        """The fingerprint in the name makes a request with a stale transform fail."""
        marks = (f"-{self.place}" if self.place else "") + ("-r" if self.codec.rescore else "")
        return f"{VECTOR_PREFIX}{self.transform.fingerprint}{marks}"

    @property
    def notes(self) -> str:
        """What the metadata keys of its notes begin with."""
        return _header_key(self.place)

    @property
    def revisions(self) -> list[int]:
        return [one.transform.revision for one in self.all]

    @cached_property
    def full(self) -> str | None:
        """The name of the full-size copy that rescoring reads."""
        return f"{self.stored}-full" if self.codec.rescore else None

    @cached_property
    def names(self) -> list[str]:
        return [self.stored] if self.full is None else [self.stored, self.full]

    @property
    def all(self) -> tuple[Layout, ...]:
        """The layout of each compressed vector of the collection."""
        return (self, *self.more)

    def of(self, name: object) -> Layout | None:
        """That of the vector that applications know by this name, if it is compressed."""
        if name == self.vector:
            return self
        return next((other for other in self.more if name == other.vector), None)

    def renamed(self, name: str) -> str:
        return ours.stored if (ours := self.of(name)) else name

    def under(self, info: models.CollectionInfo) -> Self:
        """With the settings that the collection has now."""
        params = info.config.params
        return replace(
            self,
            more=tuple(other.under(info) for other in self.more),
            strict=strict_mode(info),
            configured=dense_vectors(info),
            sparse=tuple(params.sparse_vectors or ()),
            custom_shards=params.sharding_method == models.ShardingMethod.CUSTOM,
            mirrored=(info.config.metadata or {}).get(MIRRORED),
            defers=bool(info.config.optimizer_config.prevent_unoptimized),
        )

    def vector_params(
        self, original: models.VectorParams | None, full_scan: int = codecs.DEFAULT_THRESHOLD
    ) -> dict[str, models.VectorParams]:
        params = {
            self.stored: codecs.vector_params(self.codec, self.transform, original, full_scan)
        }
        if self.full is not None:
            params[self.full] = codecs.full_copy_params(self.transform)
        return {**params, self.vector: self.decoy}

    @property
    def decoy(self) -> models.VectorParams:
        """A vector under the original name that no point has. Qdrant checks an unawaited upsert
        only against the names that it knows, and would acknowledge and drop one without this."""
        return models.VectorParams(
            size=2 if self.transform.input_dim == 1 else 1,
            distance=DISTANCES[self.transform.metric],
            datatype=models.Datatype.UINT8,
            on_disk=True,
            hnsw_config=models.HnswConfigDiff(m=0, payload_m=0),
        )

    def read_back(self, rows: Floats) -> Floats:
        """What an application gets for the vectors stored under the last of `names`."""
        return rows if self.full else self.stand_ins(rows)

    def stand_ins(self, rows: Floats) -> Floats:
        """Full-size vectors for those read from under `stored`."""
        return self.transform.restore(turbo4.rescaled(rows) if self._lossy else rows)

    def as_read(self, stored: Floats) -> Floats:
        """The stored vector, and what a lossy datatype makes of it: a stand-in leads to either."""
        return np.concatenate([stored, turbo4.rounded(stored)]) if self._lossy else stored

    @property
    def _lossy(self) -> bool:
        return KINDS[self.codec.name].datatype == "turbo4"

    def lifted(self, batch: Batch) -> tuple[list[dict[str, Any]], list[tuple[Layout, Batch]]]:
        """Each point's vectors that are carried as they are, and each compressed one as a batch."""
        carried = [dict(vectors) for vectors in batch.others or [{}] * len(batch)]
        lifted: list[tuple[Layout, Batch]] = [(self, batch)]
        for other in self.more:
            points = list(map(Point, batch.ids, carried, repeat({})))
            lifted.append((other, as_batch(points, other.vector, other.transform.input_dim, None)))
        return carried, lifted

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
        text, key = self.transform.to_json(), _header_key(self.place)
        parts = in_parts(text)
        header = Header(
            format=1 if self.transform.query_matrix is None else 2,
            fingerprint=self.transform.fingerprint,
            vector=self.vector,
            codec=self.codec,
            parts=len(parts),
            more=len(self.more),
        )
        pieces = [{_PART.format(key, at): part} for at, part in enumerate(parts)]
        pieces[0][key] = sealed(header)
        return pieces + [piece for other in self.more for piece in other.metadata()]

    @staticmethod
    def read(info: models.CollectionInfo, name: str) -> Layout | None:
        if (layout := layout_in(info.config.metadata or {}, name)) is None:
            return None
        if any(one.stored not in dense_vectors(info) for one in layout.all):
            raise InputError(
                f"the transform stored with {name!r} belongs to other vectors than it holds"
            )
        return layout.under(info)


def layout_in(metadata: Mapping[str, Any], name: str) -> Layout | None:
    return _layout_at(0, metadata, name) if HEADER in metadata else None


def _header_key(place: int) -> str:
    return f"{HEADER}_{place}" if place else HEADER


def _layout_at(place: int, metadata: Mapping[str, Any], name: str) -> Layout:
    what, own = f"the transform stored with {name!r}", _header_key(place)
    header = unsealed(Header, metadata[own], what) if own in metadata else None
    parts = [metadata.get(_PART.format(own, at)) for at in range(header.parts if header else 0)]
    if header is None or None in parts:
        raise Incomplete(f"{what} is incomplete; if its migration was cut off, run it again")
    text = "".join(map(str, parts))
    transform = migrated = _shared(text, lambda: Transform.from_json(text, what))
    if (note := note_in(metadata, f"{own}_{revision.NOTE}")) is not None:
        transform = _shared(text + note, lambda: revision.revised(migrated, note, repr(name)))
    further = range(1, header.more + 1) if place == 0 else ()
    more = tuple(_layout_at(at, metadata, name) for at in further)
    return Layout(transform, header.vector, header.codec, more=more, place=place, migrated=migrated)


def _shared(text: str, read: Callable[[], Transform]) -> Transform:
    key = hashlib.sha256(text.encode(errors="replace")).digest()
    if (transform := _transforms.get(key)) is None:
        transform = _transforms[key] = read()
    return transform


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
