"""FAISS's codecs: which to offer, training them, and their sizes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import faiss
import numpy as np

from eigentrim.arrays import Floats, fence, lengths, middle
from eigentrim.errors import InputError
from eigentrim.ids import PointId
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
from eigentrim.stores.faiss.costs import PRODUCT_BITS, SCALAR, code_bytes, lists, pieces
from eigentrim.stores.faiss.frames import bytes_per_point
from eigentrim.stores.faiss.ivf import FEWEST_LEVELLED, train_ivf
from eigentrim.stores.faiss.local import LocalFaiss
from eigentrim.stores.faiss.records import resident_bytes

_COARSE_BITS = 1.5
_FEWEST_FOR_PRODUCT = 256
_FEW = 16_384
_LINE_ROWS = 2048
_MANIFEST_BYTES = 5000
_LIST_BYTES = 16
_BLOCK = 32

_SHRINK = 0.5
"""L2 on lossy codes ranks by q·x̂ − s|x̂|²/2 when documents are scaled by s. The cosine that we
want, q·x̂/|x̂|, has about this s as its slope near the top of a ranking; s = 1 overcorrects."""


class FaissCodecs:
    store = "faiss"
    local = LocalFaiss()

    def checked(self, codec: Codec, count: int) -> Codec:
        settings = {"m": codec.m, "nlist": codec.nlist, "nprobe": codec.nprobe}
        given = {name: value for name, value in settings.items() if value is not None}
        if codec.name not in SCALAR and codec.name not in PRODUCT_BITS:
            raise unknown_codec(codec, "FAISS", [*SCALAR, *PRODUCT_BITS])
        if codec.rescore:
            raise InputError("--rescore is for Qdrant targets")
        if codec.name in SCALAR:
            if given:
                raise InputError(f"--{next(iter(given))} is for {', '.join(PRODUCT_BITS)}")
            return codec
        needed = max(2 ** PRODUCT_BITS[codec.name], codec.nlist or 1)
        if count < needed:
            raise InputError(
                f"{codec.name} needs at least {needed} vectors to train on, and there are "
                f"{count}; use flat, fp16, sq8, sq4 or binary"
            )
        return codec

    def within(
        self, budget: int, sizes: range, count: int, only: str | None
    ) -> list[tuple[int, Codec]]:
        bits: dict[str, float] = {n: b for n, (_, b) in SCALAR.items() if only in (None, n)}
        scalar = widest(bits, lambda name, k: code_bytes(Codec(name=name), k), budget, sizes)
        if only in SCALAR or not sizes or not (only or count >= _FEWEST_FOR_PRODUCT):
            return scalar
        if only:
            return _products(only, budget, sizes)
        fast = _products("fastscan", budget, sizes)
        if budget >= sizes[-1]:  # four bits a dimension would leave half the budget unspent
            return scalar + fast
        k = fast[0][0]  # at one k, the two widths share their fits
        # 256 codewords fit so few closely, and scan quickly.
        if count < _FEW and 8 * budget <= _COARSE_BITS * k:
            return _products("opq", budget, sizes) + fast[:1] + scalar
        exact = [(k, Codec(name="opq", m=budget))] if k > 2 * budget else []
        return fast + exact + scalar

    def is_coarse(self, codec: Codec, k: int) -> bool:
        return 8 * code_bytes(codec, k) <= _COARSE_BITS * k

    def rotation(self, codec: Codec, training: Training) -> None:
        """The index has a rotation stage of its own."""

    def train(self, codec: Codec, training: Training) -> FaissCoder:
        if training.metric == "euclid" and codec.trained and not training.normalised:
            training = replace(training, documents=_without_strays(training.documents))
        documents, k = training.documents, training.documents.shape[1]
        on_sphere = training.normalised and codec.trained
        metric: Metric = "euclid" if on_sphere or training.metric == "euclid" else "dot"
        faiss_metric = faiss.METRIC_L2 if metric == "euclid" else faiss.METRIC_INNER_PRODUCT
        shrink = _SHRINK if on_sphere else 1.0
        rotation: Floats | None
        if codec.name in SCALAR:
            rotation = random_rotation(k) if codec.trained else None
            index = faiss.index_factory(k, SCALAR[codec.name][0], faiss_metric)
            if codec.name == "sq4" and on_sphere:  # sixteen levels are best spent within 2.7 σ
                index.sq.rangestat, index.sq.rangestat_arg = faiss.ScalarQuantizer.RS_meanstd, 2.7
            if codec.name == "binary":
                index.qb = 8
            if rotation is not None:
                index.train(documents @ rotation * shrink)
            geometry = Geometry(rotated=rotation is not None, shrink=shrink)
        else:
            self.checked(codec, len(documents))
            codec, index, rotation, geometry = train_ivf(codec, training, faiss_metric, shrink)
        if geometry.levelling or (on_sphere and codec.name == "binary"):
            metric = "dot"
        coder = FaissCoder(codec, index, rotation, geometry, metric)
        if not on_sphere:
            return coder
        line = _cosine_line(coder, documents[:_LINE_ROWS])
        return replace(coder, geometry=geometry.model_copy(update={"cosine_from_distance": line}))

    def footprint(
        self, codec: Codec, dim: int, k: int, count: int, *, ids: Sequence[PointId] = ()
    ) -> Footprint:
        code, fixed = code_bytes(codec, k), _MANIFEST_BYTES + transform_bytes(dim, k) + 4 * dim * k
        if codec.name in PRODUCT_BITS:
            m, nlist, bits = pieces(codec, k), lists(codec, count), PRODUCT_BITS[codec.name]
            # The rotation, the codebook and the centroids, all padded to a multiple of m.
            fixed += 4 * math.ceil(k / m) * m * (k + 2**bits + nlist) + _LIST_BYTES * nlist
            if bits == 4:  # each list's last block is half empty
                fixed += nlist * _BLOCK // 2 * code
        elif codec.trained:
            fixed += 4 * k * k
        on_disk, resident = bytes_per_point(ids, count), resident_bytes(ids, count)
        return Footprint(code=code, ids=on_disk, resident=resident, fixed=fixed)


def _products(name: str, budget: int, sizes: range) -> list[tuple[int, Codec]]:
    """Past about 16 dimensions a byte, more dimensions only add to the quantiser's error."""
    usual = min(12, max(5, round(2 / 3 * sizes[-1] / budget)))
    per_byte = 8 // PRODUCT_BITS[name]
    m = budget * per_byte
    holding = m - (name == "fastscan" and m >= FEWEST_LEVELLED)
    wanted = (holding * math.ceil(each / per_byte) for each in (usual, 8, 12, 16, 4))
    fitting = (min(sizes[-1], max(sizes[0], k)) for k in wanted)
    by_width = {math.ceil(k / m): k for k in fitting}
    return [(k, Codec(name=name, m=min(m, k))) for k in by_width.values()]


def _without_strays(rows: Floats) -> Floats:
    """One row far from the rest would set a grid's range, and waste centroids."""
    if len(rows) <= 2 * _FEWEST_FOR_PRODUCT:  # too few to spare any
        return rows
    distances = lengths(rows - middle(rows))
    return rows[distances <= (fence(distances) or np.inf)]


def _cosine_line(coder: FaissCoder, documents: Floats) -> tuple[float, float]:
    geometry = coder.geometry
    square, overlap = 1.0, 1.0  # RaBitQ keeps true lengths, and its products are unbiased
    if coder.codec.name != "binary":
        decoded = coder.decoded(documents) / geometry.shrink
        overlap = float(np.vecdot(decoded, coder.asked(documents)).mean())
        square = float(np.mean(lengths(decoded) ** 2))
        if geometry.levelling:  # the index returns q·x̂ and the last column
            level = float(decoded[:, -1].mean())
            return -level / (overlap - level), -1 / (overlap - level)
    slope = 1 / (2 * geometry.shrink * overlap)
    return (1 + geometry.shrink**2 * square) * slope, slope


CODECS = FaissCodecs()
