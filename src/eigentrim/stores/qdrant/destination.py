"""Finding, vetting and creating a target collection in Qdrant."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from qdrant_client import models

from eigentrim.errors import InputError, StoreError, some, warn
from eigentrim.stores.codecs import Codec, Codecs, Coder
from eigentrim.stores.protocols.copying import Compression
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.codecs import QdrantCodecs
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.embedded import Unmade, open_folder
from eigentrim.stores.qdrant.failures import Denied, NotFound
from eigentrim.stores.qdrant.layout import STATE, Incomplete, Layout, read_state
from eigentrim.stores.qdrant.source import QdrantSource
from eigentrim.stores.qdrant.target import QdrantTarget
from eigentrim.stores.state import State
from eigentrim.transform import Transform
from eigentrim.transform.record import sealed

_INCOMPLETE_WAITS = 10


class QdrantDestination:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        self.address: str | None = connection.address
        self._abandoned = False

    @cached_property
    def codecs(self) -> Codecs:
        return QdrantCodecs(self.connection.version)

    def open(self, follow: bool = False) -> QdrantTarget | None:
        name = self.connection.real_name(self.name)
        for _ in range(_INCOMPLETE_WAITS):  # another run may be storing the transform right now
            try:
                info = self.connection.call(self.connection.client.get_collection, name)
                layout = Layout.read(info, name)
            except NotFound:
                return None
            except Incomplete:
                if info.points_count or read_state(info, name).phase != "copying":
                    raise
                time.sleep(0.5)
                continue
            if layout is None:
                raise InputError(
                    f"{name!r} exists, but is not a collection that eigentrim compressed"
                )
            return QdrantTarget(self.connection, self.name if follow else name, name, layout, info)
        self._abandoned = True
        return None

    def check(self, source: Source, codec: Codec) -> list[str]:
        embedded = self.connection.embedded
        if embedded and codec.name != "flat":
            warn(f"embedded Qdrant stores float32 whatever the codec; {codec.name} needs a server")
        self.codecs.checked(codec, source.count)
        described = [f"Qdrant collection {self.name!r} at {self.address}"]
        if not isinstance(source, QdrantSource):
            return described
        info = source.info
        others = settings.other_vectors(info, source.vector)
        lossy = [name for name, params in others.items() if "turbo" in str(params.datatype).lower()]
        if lossy:
            raise InputError(
                f"the vectors {some(lossy)} have a lossy datatype and cannot be copied"
            )
        keys = [key for key in source.shard_keys if key is not None]
        if None not in source.shard_keys and not self._is_cluster():
            raise InputError(
                f"the source's custom shard keys cannot be carried to {self.address}, "
                "which is not in distributed mode"
            )
        if embedded and not source.connection.embedded:
            warn("embedded Qdrant has no payload indexes, shards, HNSW or strict mode to carry to")
        carried = {
            "other vectors": source.other_vectors,
            "payload indexes": list(info.payload_schema),
            "shard keys": keys,
        }
        return described + [
            f"{kind}: {some(names, 20)}" for kind, names in carried.items() if names
        ]

    def _is_cluster(self) -> bool:
        if self.connection.embedded:
            return False
        with suppress(Denied):  # a key that may not look is left to find out by trying
            return self.connection.call(self.connection.client.cluster_status).status == "enabled"
        return True

    def create(
        self, source: Source, transform: Transform, coder: Coder, state: State
    ) -> QdrantTarget:
        return self.create_several([Compression(source, transform, coder)], state)

    def create_several(self, compressions: Sequence[Compression], state: State) -> QdrantTarget:
        if isinstance(self.connection, Unmade):
            self.connection = open_folder(self.connection.folder)
        source, layouts = compressions[0].source, []
        for place, (each, transform, coder) in enumerate(compressions):
            self.codecs.checked(coder.codec, source.count)  # a plan may be for a newer server
            layouts.append(Layout(transform, each.vector, coder.codec, place=place))
        layout = replace(layouts[0], more=tuple(layouts[1:]))
        first, *rest = layout.metadata()
        arguments: dict[str, Any] = {}
        vectors = layout.vector_params(None)
        if isinstance(source, QdrantSource):
            full_scan = source.info.config.hnsw_config.full_scan_threshold
            vectors = settings.other_vectors(source.info)
            for one in layout.all:
                vectors |= one.vector_params(
                    settings.dense_vectors(source.info)[one.vector], full_scan
                )
            arguments = settings.creation(source.info)
            first |= settings.user_metadata(source.info)
        first[STATE] = sealed(state)
        if self._abandoned and self.open() is None:  # another run may have made it while we fitted
            self.connection.call(self.connection.client.delete_collection, self.name)
        try:
            self.connection.call(
                self.connection.client.create_collection,
                self.name,
                vectors,
                metadata=first,
                **arguments,
            )
        except StoreError as error:
            if "already exists" not in str(error):
                raise
        info: models.CollectionInfo = self.connection.call(
            self.connection.client.get_collection, self.name
        )
        if layout.stored in settings.dense_vectors(info):  # else another run created it first
            for piece in rest:
                self.connection.call(
                    self.connection.client.update_collection, self.name, metadata=piece
                )
        if (target := self.open()) is None:
            raise StoreError(f"{self.name!r} was created, but its transform was not stored")
        return target

    def close(self) -> None:
        self.connection.close()
