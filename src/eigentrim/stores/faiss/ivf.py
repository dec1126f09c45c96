"""Training FAISS's product codecs, with their lists and probes."""

import math
from typing import Any

import faiss
import numpy as np

from eigentrim.arrays import Floats, lengths
from eigentrim.errors import InputError
from eigentrim.stores.codecs import Codec, Training
from eigentrim.stores.faiss import costs
from eigentrim.stores.faiss.coder import Geometry
from eigentrim.stores.probing import best_probes, probe_ladder
from eigentrim.stores.product import ProductQuantiser, nearest, quantise, train_product

FEWEST_LEVELLED = 16
"""With fewer pieces than this, the one that holds the length costs more than it gives."""
_LEVEL_ROWS = 4096
_LEVEL_STEPS = 10
_UNSHRINK = 0.7
"""Codewords are means, so they draw a list's documents towards its centroid, and a whole list
rises or falls together. Undoing all of that (1) adds too much noise."""
_NEIGHBOURS = 10
_SPREAD = 0.6
"""The lists that an invented query needs grow as this power of its neighbour's rank."""
_LOSS_PER_NEIGHBOUR = 0.4
"""The share of quality that goes with a share of true neighbours left in lists that are not
probed. It is under 1 because those are the weaker ones, which codes often miss anyway."""


def train_ivf(
    codec: Codec, training: Training, metric: int, shrink: float
) -> tuple[Codec, Any, Floats, Geometry]:
    """The codec with every setting filled in, the empty index, its rotation and its geometry."""
    documents, bits = training.documents, costs.PRODUCT_BITS[codec.name]
    k = documents.shape[1]
    if codec.m and codec.m > k:
        raise InputError(f"--m is {codec.m}, but there are only {k} dimensions to split")
    m = costs.pieces(codec, k)
    nlist = codec.nlist or max(1, min(costs.lists(codec, training.count), len(documents) // 16))
    if levelled := bits == 4 and training.normalised and m >= FEWEST_LEVELLED:
        trained, geometry = _levelled(documents, m, nlist, shrink)
        metric = faiss.METRIC_INNER_PRODUCT
    else:
        trained = train_product(documents, m, bits, nlist, codec.name != "ivfpq", bits == 8)
        geometry = Geometry(rotated=True, shrink=shrink)
    padded = trained.rotation.shape[1]
    coarse = faiss.IndexFlat(padded, metric)
    coarse.add(trained.centroids * geometry.shrink)
    index = faiss.IndexIVFPQ(coarse, padded, nlist, m, bits, metric)
    faiss.copy_array_to_vector((trained.codebook * geometry.shrink).ravel(), index.pq.centroids)
    index.by_residual, index.is_trained = levelled or bits == 8, True
    codec = codec.model_copy(update={"m": m, "nlist": nlist})
    index.nprobe = min(nlist, codec.nprobe or _probes(codec, training, trained, geometry, coarse))
    return codec.model_copy(update={"nprobe": index.nprobe}), index, trained.rotation, geometry


def _levelled(
    documents: Floats, m: int, nlist: int, levelling: float
) -> tuple[ProductQuantiser, Geometry]:
    """Residual codes in m − 1 pieces, and a last piece for the length of what they decode to.

    The weakest directions make way for that piece, where the others cannot hold them all.
    """
    k, few = documents.shape[1], documents[:_LEVEL_ROWS]
    width = math.ceil(k / m)
    kept = np.linalg.eigh(few.T @ few)[1][:, -width * (m - 1) :]
    trained = train_product(documents @ kept, m - 1, 4, nlist, rotate=True)
    rotation = kept @ trained.rotation
    rows = few @ rotation
    homes = trained.centroids[nearest(rows, trained.centroids)]
    decoded = quantise(residuals := rows - homes, trained.codebook)
    overlap = float(np.vdot(residuals, decoded))
    gain = (float(np.vdot(residuals, residuals)) / overlap) ** _UNSHRINK if overlap > 0 else 1.0
    last = np.zeros((1, 16, width), np.float32)
    last[0, :, -1] = _levels(-levelling / 2 * lengths(homes + gain * decoded) ** 2)
    column = ((0, 0), (0, width))
    whole = ProductQuantiser(
        np.pad(rotation, column),
        np.pad(trained.centroids, column),
        np.concatenate([gain * trained.codebook, last]),
    )
    return whole, Geometry(rotated=True, levelling=levelling, gain=gain)


def _levels(values: Floats) -> Floats:
    """Sixteen values to round to, by Lloyd's method, from an even spread that covers outliers."""
    levels = np.linspace(values.min(), values.max(), 16, dtype=np.float32)
    for _ in range(_LEVEL_STEPS):
        cells = np.abs(values[:, None] - levels).argmin(axis=1)
        counts = np.bincount(cells, minlength=16)
        np.divide(np.bincount(cells, values, 16), counts, out=levels, where=counts > 0)
    return levels


def _probes(
    codec: Codec, training: Training, trained: ProductQuantiser, geometry: Geometry, coarse: Any
) -> int:
    """From the lists that hold the training queries' true neighbours."""
    queries, documents, k = training.queries, training.documents, training.documents.shape[1]
    # The sample's nearest few lie about as far away as the whole collection's nearest ten.
    depth = math.ceil(_NEIGHBOURS * len(documents) / training.count) + training.invented
    neighbours = faiss.knn(queries, documents, min(depth, len(documents)), coarse.metric_type)[1]
    neighbours = neighbours[:, int(training.invented) :]
    rows = documents[neighbours.ravel()] @ trained.rotation
    if geometry.levelling:
        homes = nearest(rows, trained.centroids)
    else:
        homes = coarse.assign(rows * geometry.shrink, 1)
    ranks = np.argsort(coarse.assign(queries @ trained.rotation, coarse.ntotal), axis=1)
    needed = np.take_along_axis(ranks, homes.reshape(neighbours.shape), axis=1)
    if training.invented:  # in a small share of the collection even the nearest lies too far off
        share = _NEIGHBOURS / 2 * len(documents) / training.count
        needed = needed * min(1.0, share) ** _SPREAD
    ladder = probe_ladder(coarse.ntotal)
    return best_probes(
        ladder,
        _LOSS_PER_NEIGHBOUR * (needed.reshape(-1, 1) >= ladder).mean(axis=0),
        lambda nprobe: costs.cost(codec.model_copy(update={"nprobe": nprobe}), k, training.count),
        costs.price(codec, k, training.count),
    )
