"""How hard the compressed vector is searched. Applications and measurements share these rules."""

from typing import Any

from qdrant_client import models

from eigentrim.stores.codecs import Codec
from eigentrim.stores.qdrant.codecs import OVERSAMPLING, is_rescored

_FEWEST_CANDIDATES = 100
_HNSW_EF = 200


def search_params(
    codec: Codec,
    strict: models.StrictModeConfigOutput | None,
    limit: int,
    hnsw_ef: int | None = None,
    oversampling: float | None = None,
) -> dict[str, Any]:
    """The members to set in a request's `params`, for one that wants `limit` points.

    `hnsw_ef` and `oversampling` are the application's. Its quantisation settings were meant for
    the source's codes, so they may ask for more than these codes need, but never for less.
    """
    params: dict[str, Any] = {}
    if hnsw_ef is None:
        params["hnsw_ef"] = int(_allowed(strict, "search_max_hnsw_ef", _HNSW_EF))
    if is_rescored(codec):
        needed = max(OVERSAMPLING, _FEWEST_CANDIDATES / limit)
        allowed = _allowed(strict, "search_max_oversampling", needed)
        params["quantization"] = {"rescore": True, "oversampling": max(allowed, oversampling or 1)}
    return params


def candidates(strict: models.StrictModeConfigOutput | None, limit: int, oversampling: int) -> int:
    """How many points are reranked from the full-size copy, where there is one."""
    return int(_allowed(strict, "max_query_limit", limit * oversampling))


def _allowed(strict: models.StrictModeConfigOutput | None, cap: str, wanted: float) -> float:
    return min(wanted, getattr(strict, cap, None) or wanted)
