"""A compressed collection's configuration, as its application knows it."""

from typing import Any

from eigentrim.errors import UntranslatableError
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.layout import HEADER, Layout, layout_in
from eigentrim.translation.dialect import Dialect, Node
from eigentrim.translation.upstream import Reply


def show_as_original(dialect: Dialect, reply: Reply, name: str) -> None:
    config = dialect.get(reply.result, "config")
    if (layout := layout_in(dialect.texts(config, "metadata"), name)) is None:
        return
    params = dialect.get(config, "params")
    vectors = dialect.named(held := dialect.get(params, "vector"))
    for one in layout.all:
        distance = settings.DISTANCES[one.transform.metric]
        original = dialect.put(vectors[one.stored], size=one.transform.input_dim, distance=distance)
        vectors = {key: value for key, value in vectors.items() if key not in one.names}
        vectors[one.vector] = original
    dialect.assign(params, "vector", dialect.from_named(vectors, held))
    ours = [key for key in dialect.keys(config, "metadata") if key.startswith(HEADER)]
    dialect.drop(config, "metadata", ours)
    reply.edited = True


def require_same_shape(dialect: Dialect, body: Node, layout: Layout, name: str) -> None:
    hidden = {stored for one in layout.all for stored in one.names}
    held: dict[str, Any] = {
        vector: (params.size, params.distance.value.lower())
        for vector, params in layout.configured.items()
        if vector not in hidden
    }
    held |= {one.vector: (one.transform.input_dim, one.transform.metric) for one in layout.all}
    asked = {
        vector: (dialect.get(params, "size"), dialect.word(params, "distance"))
        for vector, params in dialect.named(dialect.get(body, "vector")).items()
    }
    if asked != held or set(dialect.keys(body, "sparse_vectors")) != set(layout.sparse):
        raise UntranslatableError(
            f"{name!r} is compressed, and can be created again only with the vectors it has, "
            f"{held} and sparse {sorted(layout.sparse)}; to drop it for good, delete it with a "
            "plain client, such as .wrapped.delete_collection, or past the proxy"
        )


def changed_for(dialect: Dialect, operation: str, body: Node, layout: Layout | None) -> Node:
    if layout is None:
        return body
    name = dialect.get(body, "vector_name")
    if any(name == one.vector or name in one.names for one in layout.all):
        raise UntranslatableError(f"{operation} cannot be applied to the compressed vector")
    if operation != "update_collection":
        return body
    if any(key.startswith(HEADER) for key in dialect.keys(body, "metadata")):
        raise UntranslatableError("the metadata keys that start with eigentrim hold the transform")
    vectors = dialect.named(given := dialect.get(body, "vector"))
    if not any(map(layout.of, vectors)):
        return body
    renamed = {layout.renamed(name): params for name, params in vectors.items()}
    return dialect.put(body, vector=dialect.from_named(renamed, given))
