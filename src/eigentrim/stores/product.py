"""Product quantisation, with a learned rotation and a coarse quantiser in front of it."""

from dataclasses import dataclass

import faiss
import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats, Ints
from eigentrim.spectral.rotation import balanced_rotation, procrustes

_ROTATION_ROWS = 16_384
_ROTATION_STEPS = 10
_WIDE = 512
_CODEBOOK_ROWS = 50_000
_CODEBOOK_STEPS = 4
_ROWS_PER_LIST = 64
_CACHED_ROWS = 512


@dataclass(frozen=True)
class ProductQuantiser:
    rotation: Floats
    """(k, padded): padded is the next multiple of m."""
    centroids: Floats
    """(nlist, padded)"""
    codebook: Floats
    """(m, 2^bits, padded / m)"""


def train_product(
    documents: Floats, m: int, bits: int, nlist: int, rotate: bool, residual: bool = True
) -> ProductQuantiser:
    """OPQ (Ge et al. 2013) on the residuals of the coarse quantiser, which is what gets encoded.

    Starting from a rotation that balances the subspaces' variance, ten steps reach a lower error
    than a random start does. `nlist` may be 0, for no coarse quantiser. FastScan under L2 skips
    the `residual` step, so that one look-up table serves every list.
    """
    rng = np.random.default_rng(0)
    k = documents.shape[1]
    padded = -(-k // m) * m
    rows = documents[rng.permutation(len(documents))[: max(_CODEBOOK_ROWS, _ROWS_PER_LIST * nlist)]]
    centroids = np.zeros((0, k), np.float32)
    if nlist:
        coarse = faiss.Kmeans(
            k, nlist, niter=10, min_points_per_centroid=1, max_points_per_centroid=_ROWS_PER_LIST
        )
        coarse.train(rows)
        centroids, rows = coarse.centroids, rows[:_CODEBOOK_ROWS]
        if residual:
            rows = rows - centroids[coarse.assign(rows)[1]]
    rows = np.pad(rows, ((0, 0), (0, padded - k)))
    few = rows[:_ROTATION_ROWS]
    rotation = balanced_rotation(few, m) if rotate else np.eye(padded, dtype=np.float32)
    codebook: Floats = (few[: 2**bits] @ rotation).reshape(2**bits, m, -1).transpose(1, 0, 2)
    for step in range(_ROTATION_STEPS):
        codebook, codes = _lloyd_step(few @ rotation, codebook)
        if rotate and (padded <= _WIDE or step % 3 == 2):  # its cost grows as k³
            rotation = procrustes(few, decode(codes, codebook))
    rows = rows @ rotation
    for _ in range(_CODEBOOK_STEPS):
        codebook, _ = _lloyd_step(rows, codebook)
    return ProductQuantiser(rotation[:k], centroids @ rotation[:k], codebook)


def nearest(rows: Floats, centroids: Floats) -> Ints:
    """Each row's nearest centroid."""
    halves, found = np.vecdot(centroids, centroids) / 2, np.empty(len(rows), np.intp)
    for at in range(0, len(rows), _CACHED_ROWS):
        scores = rows[at : at + _CACHED_ROWS] @ centroids.T
        scores -= halves
        scores.argmax(axis=1, out=found[at : at + _CACHED_ROWS])
    return found


def quantise(rows: Floats, codebook: Floats) -> Floats:
    return decode(encode(rows, codebook), codebook)


def encode(rows: Floats, codebook: Floats) -> Ints:
    """Nearest codewords, as the largest x·c − |c|²/2.

    FAISS's own encoder is six times slower, except at a few widths that it has kernels for.
    """
    m, _, width = codebook.shape
    halves = (codebook**2).sum(axis=2, keepdims=True) / 2
    tables = np.concatenate([codebook, -halves], axis=2).transpose(0, 2, 1).copy()
    pieces = np.ones((m, len(rows), width + 1), np.float32)
    pieces[:, :, :width] = rows.reshape(-1, m, width).transpose(1, 0, 2)
    codes = np.empty((m, len(rows)), np.intp)
    for piece, table, out in zip(pieces, tables, codes, strict=True):
        for at in range(0, len(rows), _CACHED_ROWS):
            (piece[at : at + _CACHED_ROWS] @ table).argmax(axis=1, out=out[at : at + _CACHED_ROWS])
    return codes.T


def decode(codes: Ints, codebook: Floats) -> Floats:
    m, size, width = codebook.shape
    cells = codes + np.arange(m) * size
    return codebook.reshape(-1, width).take(cells, axis=0).reshape(-1, m * width)


def _lloyd_step(rows: Floats, codebook: Floats) -> tuple[Floats, Ints]:
    m, size, width = codebook.shape
    codes = encode(rows, codebook)
    cells = (codes + np.arange(m) * size).ravel()
    members = sparse.csc_array(
        (np.ones(len(cells), np.float32), cells, np.arange(len(cells) + 1)),
        shape=(m * size, len(cells)),
    )
    counts = np.bincount(cells, minlength=m * size)[:, None]
    means = np.asarray(members @ rows.reshape(-1, width)) / np.maximum(counts, 1)
    moved = np.where(counts > 0, means, codebook.reshape(-1, width))
    return moved.astype(np.float32).reshape(codebook.shape), codes
