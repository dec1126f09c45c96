"""Which searches a collection accepts: strict mode ties them to its graph and payload indexes."""

from qdrant_client import models

from eigentrim.stores.qdrant.settings import strict_mode

_INDEXES_FOR = {str: ("keyword", "uuid"), int: ("integer",), bool: ("bool",)}


def needs_filter(info: models.CollectionInfo, params: models.VectorParams) -> bool:
    strict = strict_mode(info)
    return bool(strict and strict.search_allow_exact is False and not _links(info, params, "m"))


def tenant_fields(info: models.CollectionInfo) -> list[str]:
    indexes = info.payload_schema.items()
    return [field for field, index in indexes if getattr(index.params, "is_tenant", None)]


def can_filter(
    info: models.CollectionInfo, params: models.VectorParams, field: str, value: str | int
) -> bool:
    """By a value of an indexed field; of any field, if none is indexed."""
    if (index := info.payload_schema.get(field)) is None:
        return not (info.payload_schema or strict_mode(info))
    if needs_filter(info, params) and not (
        field in tenant_fields(info) and _links(info, params, "payload_m")
    ):
        return False
    return (
        index.data_type in _INDEXES_FOR[type(value)]
        and getattr(index.params, "lookup", None) is not False
    )


def _links(info: models.CollectionInfo, params: models.VectorParams, name: str) -> int | None:
    own = getattr(params.hnsw_config, name, None)
    return getattr(info.config.hnsw_config, name) if own is None else own  # type: ignore[no-any-return]
