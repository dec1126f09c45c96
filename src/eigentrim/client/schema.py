"""A compressed collection's configuration, as its application knows it."""

from typing import Any

from qdrant_client import models

from eigentrim.client.arguments import Arguments
from eigentrim.errors import UntranslatableError
from eigentrim.stores.qdrant import settings
from eigentrim.stores.qdrant.layout import Layout


def as_original(info: models.CollectionInfo, layout: Layout) -> models.CollectionInfo:
    stored = settings.dense_vectors(info)
    original = {
        "size": layout.transform.input_dim,
        "distance": settings.DISTANCES[layout.transform.metric],
    }
    vectors: Any = {name: params for name, params in stored.items() if name not in layout.names}
    vectors[layout.vector] = stored[layout.stored].model_copy(update=original)
    params = info.config.params.model_copy(
        update={"vectors": vectors[""] if list(vectors) == [""] else vectors}
    )
    metadata = settings.user_metadata(info) or None
    config = info.config.model_copy(update={"params": params, "metadata": metadata})
    return info.model_copy(update={"config": config})


def require_same_shape(arguments: Arguments, original: models.CollectionInfo) -> None:
    def shape(dense: Any, sparse: Any) -> tuple[dict[str, Any], set[str]]:
        named = dense if isinstance(dense, dict) and "size" not in dense else {"": dense}
        params = {name: models.VectorParams.model_validate(p) for name, p in named.items() if p}
        return {name: (p.size, p.distance.value) for name, p in params.items()}, set(sparse or ())

    held = shape(original.config.params.vectors, original.config.params.sparse_vectors)
    if shape(arguments.get("vectors_config"), arguments.get("sparse_vectors_config")) != held:
        raise UntranslatableError(
            f"{arguments['collection_name']!r} is compressed, and can be created again only with "
            f"the vectors it has, {held[0]} and sparse {sorted(held[1])}; "
            "to drop it for good, use .wrapped.delete_collection"
        )


def changed_for(method: str, arguments: Arguments, layout: Layout | None) -> Arguments:
    if layout is None:
        return arguments
    if arguments.get("vector_name") in (layout.vector, *layout.names):
        raise UntranslatableError(f"{method} cannot be applied to the compressed vector")
    if any(key.startswith("eigentrim") for key in arguments.get("metadata") or ()):
        raise UntranslatableError("the metadata keys that start with eigentrim hold the transform")
    if vectors := arguments.get("vectors_config"):
        return {**arguments, "vectors_config": {layout.renamed(n): v for n, v in vectors.items()}}
    return arguments
