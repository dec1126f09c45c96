"""A Qdrant collection's bill: as it is, under the server's own settings, and after a migration."""

import json
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from eigentrim.arrays import Floats
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.ids import PointId
from eigentrim.recording import Asked
from eigentrim.stores.bills import Bill, Native, Usage
from eigentrim.stores.codecs import Codec, transform_bytes
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.qdrant import searching
from eigentrim.stores.qdrant.codecs import QdrantCodecs, kind_of
from eigentrim.stores.qdrant.failures import Denied, Refused
from eigentrim.stores.qdrant.holdings import IDS, OTHERS, Holdings, holdings_of
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.stores.qdrant.settings import DISTANCES, strict_mode
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.qdrant.storage import (
    CODES,
    DEFAULT_LINKS,
    KINDS,
    Kind,
    Storage,
    query_micros,
    storage_of,
)

_OURS: tuple[str, ...] = ("tq4+turbo1", "tq4+turbo2", "tq4", "turbo1", "turbo2", "fp16", "flat")
_BEFORE_TURBO = ("binary", "sq8", "fp16", "flat")
"""Product codes are left out: they are the slowest to build and to search."""
_FLOATS = ("fp16", "flat")
_NATIVE = ("turbo1", "turbo2", "turbo4", "sq8")
_THIN_LINKS = 8
_MOST_POINTS_THIN = 1_000_000
_DEFAULT_EF = 100
_DECOY = Storage(Kind("uint8"), 1, links=0, vectors_in_ram=False)
_CHEAP_QUERY = 0.5


class QdrantBilling:
    def __init__(self, source: Source, codecs: QdrantCodecs) -> None:
        if isinstance(source, QdrantSource):
            codecs = replace(codecs, strict=strict_mode(source.info))
        self._source, self.codecs = source, codecs
        self.dim, self.count = source.dim, source.count
        self.native_codecs = replace(codecs, rotates=False)
        self.in_place, self._ef, filtered = False, _DEFAULT_EF, False
        self._storage = Storage(Kind("float32"), source.dim)
        if isinstance(source, QdrantSource) and not source.connection.embedded:
            self.in_place, config = True, source.info.config
            self._storage, self._ef = (
                storage_of(source.params, config),
                config.hnsw_config.ef_construct or _DEFAULT_EF,
            )
        if isinstance(source, QdrantSource):
            filtered = bool(source.info.payload_schema)
        # A filter cuts a thin graph apart sooner, and an m that someone chose is theirs to keep.
        usual = self._storage.links == DEFAULT_LINKS and source.count <= _MOST_POINTS_THIN
        thin = searching.settled(Codec(links=_THIN_LINKS), source.count)
        capped = codecs.search_params(thin, source.count)["hnsw_ef"] < (thin.beam or 0) + DEPTH
        self._links = _THIN_LINKS if usual and not (filtered or capped) else None

    @cached_property
    def _holdings(self) -> Holdings:
        return holdings_of(self._source)

    @property
    def measured(self) -> bool:
        return self._holdings.reported is not None

    @property
    def setting_now(self) -> str:
        return _described(self._storage)

    @property
    def exact_now(self) -> bool:
        return self._storage.kind.codes is None

    def found_now(self, queries: Floats, asked: Asked) -> list[list[PointId]] | None:
        """Without a graph, each query would have a live server scan the whole collection."""
        if not (isinstance(self._source, QdrantSource) and self._storage.links):
            return None
        try:
            return [[hit.id for hit in hits] for hits in self._source.nearest(queries, asked)]
        except Denied, Refused:
            return None

    def now(self) -> Bill:
        bill = self._unrestored(self._bill(self._storage, None))
        if (report := self._holdings.reported) is None:
            return bill
        seen, modelled = report.vector(self._source.vector), bill.parts
        parts = modelled | {
            "codes": Usage(
                ram=min(modelled["codes"].ram, seen.quantized.usage.ram),
                disk=modelled["codes"].disk,
            ),
            "graph": seen.index.usage,
            IDS: report.other["id_tracker"].usage
            if "id_tracker" in report.other
            else modelled[IDS],
        }
        reserved = report.total.usage - sum(parts.values(), Usage())
        return bill.model_copy(update={"parts": parts, "reserved": reserved})

    def _unrestored(self, bill: Bill) -> Bill:
        others = bill.parts.get(OTHERS, Usage()) - self._holdings.restored
        return bill.model_copy(update={"parts": bill.parts | {OTHERS: others}})

    def after(self, codec: Codec, k: int, unit: bool) -> Bill:
        kind, dim, held = kind_of(codec, unit), self.dim, self._holdings
        inherits = kind.datatype != "turbo4" and not kind.codes
        in_ram = not codec.on_disk and (self._storage.vectors_in_ram or not inherits)
        storage = self._storage._replace(
            kind=kind,
            size=k,
            links=codec.links or self._storage.links,
            vectors_in_ram=in_ram and not kind.codes,
            codes_in_ram=in_ram,
        )
        bill = self._bill(storage, codec)
        parts, reserved = dict(bill.parts), bill.reserved
        full = _DECOY._replace(kind=Kind("float16"), size=dim)
        for beside in (_DECOY, full) if codec.rescore else (_DECOY,):
            more, empty = held.dense(beside)
            parts["vectors"], reserved = parts["vectors"] + more["vectors"], reserved + empty
            parts["graph"] += more["graph"]
        transform = transform_bytes(dim, k) * held.replicas
        return bill.model_copy(
            update={"parts": parts, "reserved": reserved, "transform": transform}
        )

    def natives(self) -> list[Native]:
        """A collection's datatype cannot be changed in place, but a new one may have any."""
        datatypes = [self._storage.kind.datatype]
        if not self.in_place and self.codecs.has(Kind("turbo4")):
            datatypes.append("turbo4")
        found = []
        for datatype in datatypes:
            for name in _NATIVE if self.codecs.has(KINDS["turbo1"]) else _BEFORE_TURBO[:2]:
                kind = Kind(datatype, CODES[name])
                simulated = f"tq4+{name}" if datatype == "turbo4" and not self.in_place else name
                if simulated in KINDS and kind.code_size(self.dim) < kind.stored_size(self.dim):
                    found.append(self._native(self._placed(Codec(name=simulated)), kind))
        return found

    def _native(self, codec: Codec, kind: Kind) -> Native:
        source, links = self._source, codec.links or self._storage.links
        storage = self._storage._replace(
            kind=kind, links=links, vectors_in_ram=False, codes_in_ram=not codec.on_disk
        )
        members: dict[str, Any] = {
            "on_disk": True,
            "quantization_config": kind.codes and kind.codes.config(not codec.on_disk),
        }
        if isinstance(source, QdrantSource) and source.params.memory:  # it overrides on_disk
            members["memory"] = "cold"
        if codec.links:
            members["hnsw_config"] = {"m": codec.links}
        if self.in_place:
            start = f"PATCH /collections/{quote(source.name or '', safe='')}"
            body: dict[str, Any] = {"vectors": {source.vector: members}}
        else:
            start, distance = "PUT /collections/NAME", DISTANCES[source.metric].value
            shape = {"size": source.dim, "distance": distance, "datatype": kind.datatype}
            body = {
                "vectors": {source.vector: shape | members} if source.vector else shape | members
            }
        params = self.codecs.search_params(codec, self.count)
        request = f"{start}\n{json.dumps(body)}"
        return Native(_described(storage), codec, self._bill(storage, codec), request, params)

    def offers(self, only: Codec | None) -> list[Codec]:
        if only is not None:
            return [self._placed(only)]
        names = _OURS if self.codecs.has(KINDS["turbo1"]) else _BEFORE_TURBO
        if self._storage.searched_in_ram and not self._storage.vectors_in_ram:
            # Plain floats would inherit the originals' place on disk, and be searched there.
            names = (*(name for name in names if name not in _FLOATS), "turbo4")
        return [self._placed(Codec(name=name)) for name in names if self.codecs.has(KINDS[name])]

    def deeper(self, codec: Codec, k: int) -> Codec | None:
        if not (usual := searching.oversampling_of(codec)):
            return None
        deeper = codec.model_copy(update={"oversampling": 2 * usual})
        if self.codecs.oversampling(deeper) == self.codecs.oversampling(codec):
            return None
        floats = query_micros(Storage(Kind("float32"), self.dim), _DEFAULT_EF, 0)
        storage = Storage(KINDS[codec.name], k, codec.links or self._storage.links)
        return deeper if self._micros(storage, deeper) <= _CHEAP_QUERY * floats else None

    def lighter(self, codec: Codec) -> Codec | None:
        name = f"tq4+{codec.name}"
        exists = name in KINDS and self.codecs.has(KINDS[name])
        return codec.model_copy(update={"name": name}) if exists else None

    def ceiling(self, codec: Codec) -> Codec | None:
        lossy = KINDS[codec.name].datatype == "turbo4"
        return codec.model_copy(update={"name": "tq4", "oversampling": None}) if lossy else None

    def _placed(self, codec: Codec) -> Codec:
        """Whoever searches from disk already has chosen that, and would not gain by more RAM."""
        placing = {"links": self._links, "on_disk": not self._storage.searched_in_ram}
        if 0 < (links := self._storage.links) < DEFAULT_LINKS:  # thin already, and to stay so
            placing["beam"] = searching.settled(Codec(links=links), self.count).beam
        return codec.model_copy(update=placing)

    def _rescored(self, storage: Storage, codec: Codec | None) -> int:
        """With no codec, under the server's defaults."""
        if codec is None:
            codes = storage.kind.codes
            return DEPTH if codes and codes.rescored_by_default else 0
        return round(DEPTH * self.codecs.oversampling(codec))

    def _micros(self, storage: Storage, codec: Codec | None) -> float:
        ef = self.codecs.search_params(codec, self.count)["hnsw_ef"] if codec else self._ef
        return query_micros(storage, ef, self._rescored(storage, codec))

    @property
    def _micros_now(self) -> float:
        return self._micros(self._storage, None)

    def _bill(self, storage: Storage, codec: Codec | None) -> Bill:
        held = self._holdings
        parts, reserved = held.dense(storage)
        reads = self._rescored(storage, codec)
        return Bill(
            parts=parts | held.parts,
            reserved=held.reserved + reserved,
            query_cpu=round(self._micros(storage, codec) / self._micros_now, 2),
            disk_reads=reads * (not storage.vectors_in_ram) if storage.searched_in_ram else None,
        )


class ResizeBilling(QdrantBilling):
    """For a collection that is compressed already, and has no full-size vectors to quantise."""

    def __init__(self, source: Source, codecs: QdrantCodecs, layout: Layout) -> None:
        super().__init__(source, codecs)
        self._codec, self._transform = layout.codec, layout.transform

    @property
    def setting_now(self) -> str:
        codec = self._codec
        thinned = f", m = {codec.links}" if codec.links else ""
        return f"{self._transform.k} {codec.name}{thinned}" + ", rescored" * codec.rescore

    @property
    def exact_now(self) -> bool:
        return False

    def found_now(self, queries: Floats, asked: Asked) -> list[list[PointId]] | None:
        return None

    def now(self) -> Bill:
        transform = self._transform
        bill = self._unrestored(self.after(self._codec, transform.k, transform.unit_input))
        if (report := self._holdings.reported) is None:
            return bill
        reserved = report.total.usage - sum(bill.parts.values(), Usage())
        return bill.model_copy(update={"reserved": reserved})

    @property
    def _micros_now(self) -> float:
        codec, transform = self._codec, self._transform
        kind = kind_of(codec, transform.unit_input)
        return self._micros(Storage(kind, transform.k, codec.links or self._storage.links), codec)

    def natives(self) -> list[Native]:
        return []


def _described(storage: Storage) -> str:
    codes = storage.kind.codes
    named = next((name for name, known in CODES.items() if known == codes), codes and codes.family)
    return (
        f"{storage.size} {storage.kind.datatype}"
        + (f", {named}" if named else "")
        + f", m = {storage.links}"
    )
