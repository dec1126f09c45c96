"""Aliases: the application's own, and the marker that announces a mirror."""

import time

from qdrant_client import models

from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX, MIRRORED

WRITER_LAG = 2.0
"""A client that writes has looked at the aliases within this many seconds."""


class AliasTable:
    def __init__(self, connection: Connection, name: str, target: str) -> None:
        self._connection, self._name, self.target = connection, name, target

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
        return MIRROR_PREFIX + self.target in self.table()

    def mirror(self, source: str | None) -> None:
        self.point(MIRROR_PREFIX + self.target, source)
        sign = {MIRRORED: "" if source is None else self.target}  # for keys that cannot see aliases
        self._connection.call(self._connection.client.update_collection, self.target, metadata=sign)
        if source is not None:
            time.sleep(WRITER_LAG)
