"""How hard the compressed vector is searched. Applications and measurements share these rules.

docs/qdrant-search.md has the measurements behind them.
"""

from typing import Any

from qdrant_client import models

from eigentrim.stores.codecs import Codec
from eigentrim.stores.qdrant.storage import DEFAULT_LINKS, KINDS

_SPARE = 15
"""Codes misplace the best point by as many ranks whatever the limit, so small limits need this."""
_BEAM_AT_ANY_SIZE = 190
_SMALL_COLLECTION = 10_000


def search_params(
    codec: Codec,
    strict: models.StrictModeConfigOutput | None,
    limit: int,
    hnsw_ef: int | None = None,
    oversampling: float | None = None,
) -> dict[str, Any]:
    """The members to set in a request's `params`, for one that wants `limit` points.

    `hnsw_ef` and `oversampling` are the application's. They were meant for the source's codes and
    graph, so they may ask for more than ours need, but never for less. Only a graph with the
    source's `m` takes its `hnsw_ef` as it is.
    """
    params: dict[str, Any] = {}
    if hnsw_ef is None or codec.links:
        needed_ef = _allowed(
            strict, "search_max_hnsw_ef", (codec.beam or _BEAM_AT_ANY_SIZE) + limit
        )
        params["hnsw_ef"] = max(int(needed_ef), hnsw_ef or 0)
    if count := rescored(codec, limit):
        allowed = _allowed(strict, "search_max_oversampling", count / max(limit, 1))
        params["quantization"] = {"rescore": True, "oversampling": max(allowed, oversampling or 1)}
    return params


def rescored(codec: Codec, limit: int) -> int:
    """How many points the codes choose for the stored vectors to rank; 0 if the codes rank."""
    return oversampling_of(codec) * (limit + _SPARE)


def oversampling_of(codec: Codec) -> int:
    codes = KINDS[codec.name].codes
    if codes is None or codes.bits >= 8:
        return 0
    return codec.oversampling or (2 if codes.bits >= 2 else 4 if codes.bits >= 1 else 8)


def settled(codec: Codec, count: int) -> Codec:
    """With its search spelled out, to be stored with a collection of this many points."""
    beam = codec.beam or _beam(count, codec.links)
    return codec.model_copy(update={"beam": beam, "oversampling": oversampling_of(codec) or None})


def _beam(count: int, links: int | None) -> int:
    """A graph finds fewer of the true neighbours as it grows, and a thin one loses them faster."""
    growth = max(1.0, count / _SMALL_COLLECTION)
    if (links or DEFAULT_LINKS) < DEFAULT_LINKS:
        return min(round(110 * growth**0.5), 500)
    return min(round(90 * growth**0.3), 250)


def candidates(strict: models.StrictModeConfigOutput | None, limit: int, oversampling: int) -> int:
    """How many points are reranked from the full-size copy, where there is one."""
    return int(_allowed(strict, "max_query_limit", limit * oversampling))


def _allowed(strict: models.StrictModeConfigOutput | None, cap: str, wanted: float) -> float:
    return min(wanted, getattr(strict, cap, None) or wanted)
