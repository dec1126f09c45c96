"""Choosing the codecs and the bills that belong to a server, whose library loads only then."""

from typing import Any

from eigentrim.errors import InputError
from eigentrim.stores.bills import Billing, Catalogue
from eigentrim.stores.codecs import Codecs
from eigentrim.stores.locations import QdrantLocation, codecs_of, connect_to, with_grpc_port
from eigentrim.stores.protocols.sources import Source


def codecs_for(store: str, source: Source) -> Codecs:
    """A plan for a collection is for the server that it is on; for a file, for the newest."""
    if store != "qdrant":
        return codecs_of(store)
    from eigentrim.stores.qdrant.codecs import QdrantCodecs
    from eigentrim.stores.qdrant.source import QdrantSource

    return QdrantCodecs(source.connection.version if isinstance(source, QdrantSource) else None)


def billing_for(codecs: Codecs, source: Source) -> Billing | None:
    """None for a store whose codes are all that it holds."""
    if codecs.store != "qdrant":
        return None
    from eigentrim.stores.qdrant.billing import QdrantBilling, ResizeBilling
    from eigentrim.stores.qdrant.codecs import QdrantCodecs
    from eigentrim.stores.qdrant.compressed import CompressedSource

    if not isinstance(codecs, QdrantCodecs):
        return None
    if isinstance(source, CompressedSource) and source.layout:
        return ResizeBilling(source, codecs, source.layout)
    return QdrantBilling(source, codecs)


def is_server(location: Any) -> bool:
    """Whether it names a whole server, and not one of its collections."""
    location = with_grpc_port(location, None)
    return isinstance(location, QdrantLocation) and "/collections/" not in location.url.rstrip("/")


def open_catalogue(server: Any) -> Catalogue:
    from eigentrim.stores.qdrant.catalogue import QdrantCatalogue

    if not is_server(server):
        raise InputError("a server is http(s)://HOST:PORT")
    return QdrantCatalogue(connect_to(with_grpc_port(server, None)))
