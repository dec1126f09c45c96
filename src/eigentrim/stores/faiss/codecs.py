"""FAISS's codecs: choosing their settings, and training them."""

import math
from typing import Any

import faiss
import numpy as np

from eigentrim.arrays import Floats, lengths
from eigentrim.errors import InputError
from eigentrim.scores import Metric
from eigentrim.spectral.rotation import random_rotation
from eigentrim.stores.codecs import (
    Codec,
    Footprint,
    Training,
    transform_bytes,
    unknown_codec,
    widest,
)
from eigentrim.stores.faiss.coder import FaissCoder, Geometry
from eigentrim.stores.product import train_product

__all__ = ["CODECS", "FaissCoder", "Geometry"]

_SCALAR = {
    "flat": ("Flat", 32),
    "fp16": ("SQfp16", 16),
    "sq8": ("SQ8", 8),
    "sq4": ("SQ4", 4),
    "binary": ("RaBitQ", 1),
}
_PRODUCT_BITS = {"ivfpq": 8, "opq": 8, "fastscan": 4}
_RABITQ_FACTORS = 8
_DIMENSIONS_PER_BYTE = 4
_COARSE_BITS = 1.5
_NEIGHBOURS_PROBED = 0.99
_CHEAP_SCAN = 10_000
"""Codes that a search may always scan: fewer would save microseconds, and cost recall."""

_SHRINK = 0.5
"""L2 on lossy codes ranks by q·x̂ − s|x̂|²/2 when documents are scaled by s. The cosine that we
want, q·x̂/|x̂|, has about this s as its slope near the top of a ranking; s = 1 overcorrects."""


class FaissCodecs:
    store = "faiss"

    def checked(self, codec: Codec, count: int) -> Codec:
        settings = {"m": codec.m, "nlist": codec.nlist, "nprobe": codec.nprobe}
        given = {name: value for name, value in settings.items() if value is not None}
        if codec.name not in _SCALAR and codec.name not in _PRODUCT_BITS:
            raise unknown_codec(codec, "FAISS", [*_SCALAR, *_PRODUCT_BITS])
        if codec.rescore:
            raise InputError("--rescore is for Qdrant targets")
        if codec.name in _SCALAR:
            if given:
                raise InputError(f"--{next(iter(given))} is for {', '.join(_PRODUCT_BITS)}")
            return codec
        needed = max(2 ** _PRODUCT_BITS[codec.name], codec.nlist or 1)
        if count < needed:
            raise InputError(
                f"{codec.name} needs at least {needed} vectors to train on, and there are "
                f"{count}; use flat, fp16, sq8, sq4 or binary"
            )
        return codec

    def within(
        self, budget: int, sizes: range, count: int, only: str | None
    ) -> list[tuple[int, Codec]]:
        bits: dict[str, float] = {n: b for n, (_, b) in _SCALAR.items() if only in (None, n)}
        scalar = widest(bits, lambda name, k: _code_bytes(Codec(name=name), k), budget, sizes)
        name = only or "opq"
        if name not in _PRODUCT_BITS or count < 2 ** _PRODUCT_BITS[name] or not sizes:
            return scalar
        m = budget * 8 // _PRODUCT_BITS[name]
        # Past about 16 dimensions a byte, more dimensions only add to the quantiser's error.
        usual = min(12, max(5, round(2 / 3 * sizes[-1] / budget)))
        wanted = (min(sizes[-1], max(sizes[0], budget * each)) for each in (usual, 8, 12, 16, 4))
        worthwhile = [k for k in dict.fromkeys(wanted) if only or k > 2 * budget]
        return [(k, Codec(name=name, m=min(m, k))) for k in worthwhile] + scalar

    def is_coarse(self, codec: Codec, k: int) -> bool:
        return 8 * _code_bytes(codec, k) <= _COARSE_BITS * k

    def rotation(self, codec: Codec, training: Training) -> None:
        """The index has a rotation stage of its own."""

    def train(self, codec: Codec, training: Training) -> FaissCoder:
        documents, k = training.documents, training.documents.shape[1]
        on_sphere = training.normalised and codec.trained
        metric: Metric = "euclid" if on_sphere or training.metric == "euclid" else "dot"
        faiss_metric = faiss.METRIC_L2 if metric == "euclid" else faiss.METRIC_INNER_PRODUCT
        shrink = _SHRINK if on_sphere else 1.0
        rotation: Floats | None
        if codec.name in _SCALAR:
            rotation = random_rotation(k) if codec.trained else None
            index = faiss.index_factory(k, _SCALAR[codec.name][0], faiss_metric)
            if codec.name == "sq4" and on_sphere:  # sixteen levels are best spent within 2.7 σ
                index.sq.rangestat, index.sq.rangestat_arg = faiss.ScalarQuantizer.RS_meanstd, 2.7
            if codec.name == "binary":
                index.qb = 8
            if rotation is not None:
                index.train(documents @ rotation * shrink)
        else:
            codec, index, rotation = _train_ivf(codec, training, faiss_metric, shrink)
        geometry = Geometry(rotated=rotation is not None, shrink=shrink)
        coder = FaissCoder(codec, index, rotation, geometry, metric)
        if not on_sphere:
            return coder
        square, overlap = 1.0, 1.0  # RaBitQ keeps true lengths, and its products are unbiased
        if codec.name != "binary":
            decoded = coder.decoded(documents[:2048]) / shrink
            square = float(np.mean(lengths(decoded) ** 2))
            overlap = float((decoded * coder.asked(documents[:2048])).sum(axis=1).mean())
        line = ((1 + shrink**2 * square) / (2 * shrink * overlap), 1 / (2 * shrink * overlap))
        geometry = geometry.model_copy(update={"cosine_from_distance": line})
        return FaissCoder(
            codec, index, rotation, geometry, "dot" if codec.name == "binary" else metric
        )

    def footprint(self, codec: Codec, dim: int, k: int, count: int) -> Footprint:
        rows = dim + (k if codec.trained else 0)  # the projection, the rotation
        if codec.name in _PRODUCT_BITS:
            rows += 2 ** _PRODUCT_BITS[codec.name] + (codec.nlist or _lists(count))
        fixed = transform_bytes(dim, k) + 4 * rows * k
        return Footprint(code=_code_bytes(codec, k), ids=8, fixed=fixed)


def _code_bytes(codec: Codec, k: int) -> int:
    if codec.name in _PRODUCT_BITS:
        return math.ceil(_pieces(codec, k) * _PRODUCT_BITS[codec.name] / 8)
    bits = _SCALAR[codec.name][1]
    return math.ceil(k * bits / 8) + (_RABITQ_FACTORS if bits == 1 else 0)


def _lists(count: int) -> int:
    return 1 if count < 1024 else int(2 ** round(math.log2(count) / 2))


def _pieces(codec: Codec, k: int) -> int:
    return codec.m or math.ceil(k / _DIMENSIONS_PER_BYTE) * 8 // _PRODUCT_BITS[codec.name]


def _train_ivf(
    codec: Codec, training: Training, metric: int, shrink: float
) -> tuple[Codec, Any, Floats]:
    documents, bits = training.documents, _PRODUCT_BITS[codec.name]
    CODECS.checked(codec, len(documents))
    m = _pieces(codec, documents.shape[1])
    if codec.m and codec.m > documents.shape[1]:
        raise InputError(f"--m is {m}, but there are only {documents.shape[1]} dimensions to split")
    nlist = codec.nlist or max(1, min(_lists(training.count), len(documents) // 16))
    trained = train_product(
        documents, m, bits, nlist, rotate=codec.name != "ivfpq", residual=bits == 8
    )
    padded = trained.rotation.shape[1]
    coarse = faiss.IndexFlat(padded, metric)
    coarse.add(trained.centroids * shrink)
    index = faiss.IndexIVFPQ(coarse, padded, nlist, m, bits, metric)
    faiss.copy_array_to_vector((trained.codebook * shrink).ravel(), index.pq.centroids)
    index.by_residual, index.is_trained = bits == 8, True
    index.nprobe = min(nlist, codec.nprobe or _probes(training, trained.rotation, coarse, shrink))
    chosen = codec.model_copy(update={"m": m, "nlist": nlist, "nprobe": index.nprobe})
    return chosen, index, trained.rotation


def _probes(training: Training, rotation: Floats, coarse: Any, shrink: float) -> int:
    """The fewest lists that hold nearly all of the training queries' true neighbours."""
    queries, documents = training.queries[:500], training.documents
    neighbours = faiss.knn(queries, documents, min(10, len(documents)), coarse.metric_type)[1]
    homes = coarse.assign(documents[neighbours.ravel()] @ rotation * shrink, 1)
    ranks = np.argsort(coarse.assign(queries @ rotation, coarse.ntotal), axis=1)
    needed = np.take_along_axis(ranks, homes.reshape(neighbours.shape), axis=1) + 1
    cheap = _CHEAP_SCAN * coarse.ntotal / training.count
    return math.ceil(max(cheap, np.quantile(needed, _NEIGHBOURS_PROBED)))


CODECS = FaissCodecs()
