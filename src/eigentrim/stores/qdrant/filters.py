"""Finding a payload filter that few points pass, and that the collection will accept."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from qdrant_client import models

from eigentrim.stores.protocols.sources import Selection
from eigentrim.stores.qdrant.settings import strict_mode

_INDEXES_FOR = {str: ("keyword", "uuid"), int: ("integer",), bool: ("bool",)}


def selective_filter(
    info: models.CollectionInfo, params: models.VectorParams, payloads: Iterable[dict[str, Any]]
) -> Selection | None:
    """The rarest sampled value of an indexed field; of any field, if none is indexed."""
    strict, indexes = strict_mode(info), info.payload_schema
    links = getattr(params.hnsw_config, "m", None)
    graphless = (info.config.hnsw_config.m if links is None else links) == 0
    tenants_only = bool(graphless and strict and strict.search_allow_exact is False)

    def accepted(field: str, value: Any) -> bool:
        if (index := indexes.get(field)) is None:
            return not (indexes or strict)
        return (
            index.data_type in _INDEXES_FOR[type(value)]
            and getattr(index.params, "lookup", None) is not False
            and (getattr(index.params, "is_tenant", None) or not tenants_only)
        )

    seen = Counter(pair for payload in payloads for pair in _matchable(payload) if accepted(*pair))
    # A value seen twice is unlikely to be unique, which would make the check trivial.
    repeated = [pair for pair, times in seen.items() if times > 2]
    if tenants_only and seen:  # all measuring happens inside this one, so it should be large
        field, value = seen.most_common(1)[0][0]
    elif repeated:
        field, value = min(repeated, key=seen.__getitem__)
    else:
        return None
    condition = models.FieldCondition(key=field, match=models.MatchValue(value=value))
    return Selection(f"{field} = {value!r}", models.Filter(must=[condition]), tenants_only)


def _matchable(payload: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in payload.items():
        if not key.replace("-", "_").isidentifier():  # other keys have a meaning in a JSON path
            continue
        if isinstance(value, dict):
            yield from _matchable(value, f"{prefix}{key}.")
        elif isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**63):
            yield prefix + key, value
