"""Turning a location, or a live object, into a store, whose library loads only then."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import unquote, urlsplit

from eigentrim.errors import InputError
from eigentrim.scores import Metric
from eigentrim.stores import recovering
from eigentrim.stores.codecs import Codecs
from eigentrim.stores.local import open_local, require_faiss
from eigentrim.stores.patience import PATIENCE
from eigentrim.stores.protocols.copying import Destination
from eigentrim.stores.protocols.sources import Compressed, Source
from eigentrim.transform import Transform

if TYPE_CHECKING:
    from eigentrim.stores.qdrant.connection import Connection

_SERVER = re.compile(r"https?://", re.IGNORECASE)
_NOT_COMPRESSED = "--originals goes with a source that is compressed; this one has its own vectors"
_METRICS: dict[str, Metric] = {"cosine": "cosine", "dot": "dot", "euclid": "euclid"}


@dataclass(frozen=True)
class QdrantLocation:
    """`http(s)://HOST:PORT/collections/NAME`, with settings that have no place in a URL."""

    url: str
    api_key: str | None = field(default=None, repr=False)
    """By default QDRANT_SOURCE_API_KEY or QDRANT_TARGET_API_KEY, and then QDRANT_API_KEY."""
    grpc_port: int | None = None
    """By default 6334 beside the usual REST ports, 6333 and 443. With 0, REST alone is used."""
    patience: float = PATIENCE
    """Seconds for which a failing request is retried."""


class Reading(TypedDict, total=False):
    """How a source is read. Every function that takes a source passes these on."""

    ids: Any
    """For a file or an array: a list of ids, or a file of them."""
    id_column: str | None
    """The column that holds the ids, in the source or in `ids`; "none" for row numbers."""
    vector: str | None
    """A Qdrant collection's named vector, or a table's column."""
    metric: str | None
    originals: Any
    """For a compressed source that kept none: a source that has its original vectors."""


def with_grpc_port(location: Any, grpc_port: int | None) -> Any:
    if isinstance(location, str) and _SERVER.match(location):
        location = QdrantLocation(location)
    if isinstance(location, QdrantLocation) and location.grpc_port is None:
        return replace(location, grpc_port=grpc_port)
    return location


def paired(source: Any, target: Any, grpc_port: int | None) -> tuple[Any, Any]:
    """Give both sides the gRPC port, unless they are two servers on one host."""
    source, plain = with_grpc_port(source, grpc_port), with_grpc_port(target, None)
    if isinstance(source, QdrantLocation) and isinstance(plain, QdrantLocation):
        a, b = urlsplit(source.url), urlsplit(plain.url)
        local = ("localhost", "127.0.0.1", "::1")
        one_host = a.hostname == b.hostname or (a.hostname in local and b.hostname in local)
        if one_host and a.netloc.rpartition(":")[2] != b.netloc.rpartition(":")[2]:
            return source, plain
    return source, with_grpc_port(target, grpc_port)


def open_source(
    location: Any,
    *,
    ids: Any = None,
    id_column: str | None = None,
    vector: str | None = None,
    metric: str | None = None,
    originals: Any = None,
    into: str | None = None,
    fitted: Metric | None = None,
) -> Source:
    """`into` is the kind of store that the points are for, and `fitted` their transform's metric.

    They shape the ids and the metric of what a framework saved.
    """
    if metric is not None and metric.lower() not in _METRICS:
        raise InputError(f"the metric {metric!r} is not supported; use cosine, dot or euclid")
    chosen = None if metric is None else _METRICS[metric.lower()]

    def keeper(store: str, name: str, transform: Transform) -> Source:
        return open_source(
            originals,
            ids=ids,
            id_column=id_column,
            vector=name or None,
            metric=transform.metric,
            into=store,
        )

    if qdrant := _qdrant(location, "SOURCE"):
        from eigentrim.stores.qdrant.compressed import source_at

        connection, name = qdrant
        with ExitStack() as failing:
            failing.callback(connection.close)
            source = source_at(
                connection,
                connection.real_name(name),
                vector,
                None if originals is None else lambda o: keeper("qdrant", o.vector, o.transform),
            )
            if originals is not None and not isinstance(source, Compressed):
                raise InputError(_NOT_COMPRESSED)
            own_ids = originals is None and (ids is not None or id_column)
            if own_ids or chosen not in (None, source.metric):
                raise InputError("a Qdrant collection has its own ids and metric; leave them out")
            failing.pop_all()
        return source
    if isinstance(location, str) and location.startswith("faiss:"):
        if originals is None:
            raise recovering.no_originals(location)
        if (index := open_destination(location).open()) is None or index.state.phase == "copying":
            raise InputError(f"there is no finished compressed collection at {location}")
        with ExitStack() as failing:
            failing.callback(index.close)
            kept = keeper("faiss", vector or index.state.origin.vector, index.transform)
            failing.callback(kept.close)
            recovering.require_shape(kept, index.transform.input_dim, location)
            recovered = recovering.RecoveredSource(index, kept, "faiss")
            recovering.require_some(recovered, location)
            failing.pop_all()
        return recovered
    if originals is not None:
        raise InputError(_NOT_COMPRESSED)
    return open_local(location, ids, id_column, vector, chosen, into, fitted)


def open_destination(location: Any) -> Destination:
    if isinstance(location, str) and location.startswith("faiss:") and location != "faiss:":
        require_faiss()
        from eigentrim.stores.faiss.destination import FaissDestination

        return FaissDestination(Path(location.removeprefix("faiss:")))
    if qdrant := _qdrant(location, "TARGET"):
        from eigentrim.stores.qdrant.destination import QdrantDestination

        return QdrantDestination(*qdrant)
    raise InputError(
        "a target is faiss:DIR, qdrant:DIR#NAME or http(s)://HOST:PORT/collections/NAME"
        + (f", not {location}" if isinstance(location, str | Path) else "")
    )


def connect_to(server: QdrantLocation) -> Connection:
    """To a whole server, at `http(s)://HOST:PORT`, which is only read."""
    from eigentrim.stores.qdrant import connection

    url = server.url.rstrip("/").removesuffix("/collections")
    options, _ = _server(replace(server, url=f"{url}/collections/any"), "SOURCE")
    return connection.connect(options, server.grpc_port, server.patience)


def codecs_of(store: str) -> Codecs:
    if store == "faiss":
        require_faiss()
        from eigentrim.stores.faiss import codecs as in_faiss

        return in_faiss.CODECS
    if store == "qdrant":
        from eigentrim.stores.qdrant import codecs as in_qdrant

        return in_qdrant.CODECS
    raise InputError(f"the store is faiss or qdrant, not {store!r}")


def _qdrant(location: Any, role: str) -> tuple[Connection, str] | None:
    location = with_grpc_port(location, None)
    live = isinstance(location, tuple) and len(location) == 2 and isinstance(location[1], str)
    in_folder = isinstance(location, str) and location.startswith("qdrant:")
    if not (live or in_folder or isinstance(location, QdrantLocation)):
        return None
    from eigentrim.stores.qdrant import connection, embedded

    if live:
        return connection.borrow(getattr(location[0], "wrapped", location[0])), location[1]
    if in_folder:
        folder, _, name = location.removeprefix("qdrant:").rpartition("#")
        if not folder or not name:
            raise InputError(f"an embedded collection is qdrant:DIR#NAME, not {location}")
        path = Path(folder).expanduser()
        name, there = _collection_name(name), (path / "meta.json").exists()
        if not there and role == "SOURCE":
            raise InputError(f"{folder} is not an embedded Qdrant folder")
        return embedded.open_folder(path) if there else embedded.Unmade(path), name
    options, name = _server(location, role)
    return connection.connect(options, location.grpc_port, location.patience), name


def _server(location: QdrantLocation, role: str) -> tuple[dict[str, Any], str]:
    # The URL is never quoted in an error, in case a key was pasted into it.
    try:
        url = urlsplit(location.url)
        port = url.port or (443 if url.scheme == "https" else 6333)
    except ValueError:
        raise InputError("the server's URL has a bad host or port") from None
    if "@" in url.netloc or url.query:
        raise InputError("a server's URL takes no credentials or query; set QDRANT_API_KEY")
    prefix, found, name = url.path.rstrip("/").rpartition("/collections/")
    if not found or not url.hostname:
        raise InputError("a collection on a server is http(s)://HOST:PORT/collections/NAME")
    keys = (location.api_key, os.getenv(f"QDRANT_{role}_API_KEY"), os.getenv("QDRANT_API_KEY"))
    key = next((key for key in keys if key is not None), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("the API key holds a character that cannot be sent in a header")
    options = {
        "url": f"{url.scheme}://{url.netloc}",
        "port": port,
        "prefix": prefix or None,
        "api_key": key or None,
    }
    return options, _collection_name(unquote(name))


def _collection_name(name: str) -> str:
    if re.search(r'[<>:"/\\|?*#%\x00-\x1f]', name) or name in (".", ".."):
        raise InputError(f"{name!r} cannot be the name of a Qdrant collection")
    return name
