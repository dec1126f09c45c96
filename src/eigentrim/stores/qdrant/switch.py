"""Aliases: the application's own, and the marker that announces a mirror."""

import time

from qdrant_client import models

from eigentrim.stores.qdrant.index import QdrantIndex
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX, MIRRORED, WRITTEN, is_written
from eigentrim.stores.qdrant.source import QdrantSource

WRITER_LAG = 2.0
"""A client that writes has looked at the aliases within this many seconds."""


class QdrantSwitch:
    def __init__(self, index: QdrantIndex) -> None:
        self._index, self._connection, self.target = index, index.connection, index.real_name
        self._name = index.name

    def source(self) -> QdrantSource | None:
        origin = self._index.state.origin
        if origin.collection is None or not origin.same_server:
            return None
        return QdrantSource(self._connection, origin.collection, origin.vector)

    @property
    def written(self) -> bool:
        return is_written(self._index.info)

    def mark_written(self) -> None:
        self._index.update(metadata={WRITTEN: True})
        self._index.refresh()

    def moved(self) -> bool:
        return self._name != self.target and self._connection.real_name(self._name) != self.target

    def table(self) -> dict[str, str]:
        return self._connection.aliases()

    def is_collection(self, name: str) -> bool:
        listed = self._connection.call(self._connection.client.get_collections).collections
        return any(collection.name == name for collection in listed)

    def point(self, alias: str, collection: str | None) -> None:
        def move() -> None:
            action: models.AliasOperations
            if collection is not None:  # it overwrites; deleting first could lose the alias
                creation = models.CreateAlias(alias_name=alias, collection_name=collection)
                action = models.CreateAliasOperation(create_alias=creation)
            elif alias in self.table():
                action = models.DeleteAliasOperation(
                    delete_alias=models.DeleteAlias(alias_name=alias)
                )
            else:
                return
            self._connection.client.update_collection_aliases([action])

        self._connection.call(move)

    def mirrored(self) -> bool:
        return self._index.mirrored()

    def mirror(self, source: str | None) -> None:
        self.point(MIRROR_PREFIX + self.target, source)
        sign = {MIRRORED: "" if source is None else self.target}  # for keys that cannot see aliases
        self._connection.call(self._connection.client.update_collection, self.target, metadata=sign)
        if source is not None:
            time.sleep(WRITER_LAG)
