"""A server's collections, and which of their vectors could be compressed."""

from eigentrim.errors import InputError
from eigentrim.stores.bills import Billing
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.billing import QdrantBilling
from eigentrim.stores.qdrant.codecs import QdrantCodecs
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.layout import HEADER
from eigentrim.stores.qdrant.source import QdrantSource


class QdrantCatalogue:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def names(self) -> list[str]:
        listed = self._connection.call(self._connection.client.get_collections).collections
        return sorted(collection.name for collection in listed)

    def billings(self, name: str) -> dict[str, Billing]:
        connection = self._connection
        info = connection.call(connection.client.get_collection, name)
        if HEADER in (info.config.metadata or {}):
            raise InputError("it is compressed already")
        if not info.points_count:
            raise InputError("it is empty")
        if not (dense := settings.dense_vectors(info)):
            raise InputError("it has no dense vector")
        single = {n: params for n, params in dense.items() if params.multivector_config is None}
        if not single:
            raise InputError("it has only multi-vectors, which cannot be compressed")
        usable = [n for n, params in single.items() if params.distance in settings.METRICS]
        if not usable:
            raise InputError("it uses Manhattan distance, which a projection does not preserve")
        codecs = QdrantCodecs(connection.version)
        return {n: QdrantBilling(QdrantSource(connection, name, n, info), codecs) for n in usable}

    def close(self) -> None:
        self._connection.close()
