"""A trained FAISS codec, and how its vectors and distances relate to the transform's."""

from dataclasses import dataclass
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from eigentrim.arrays import Floats, lengths
from eigentrim.scores import Metric
from eigentrim.stores.codecs import Codec
from eigentrim.stores.product import decode, encode, nearest


class Geometry(BaseModel):
    """How the index's vectors and distances relate to the transform's."""

    model_config = ConfigDict(frozen=True)

    rotated: bool = False
    shrink: float = 1.0
    """Documents are scaled by this before they are added."""
    levelling: float = 0.0
    """If set, the last four bits of a code hold −levelling × |x̂|² / 2, in a last column where
    queries hold 1. An inner product then ranks as L2 does, with one table for every list."""
    gain: float = 1.0
    """With `levelling`: residuals are scaled by this before they are encoded."""
    cosine_from_distance: tuple[float, float] | None = None
    """(a, b), where cosine ≈ a − b × what the index returns."""

    def offset(self, width: int) -> Floats:
        """What is added to a rotated query."""
        offset = np.zeros(width, np.float32)
        offset[-1] = bool(self.levelling)
        return offset

    def encode(self, index: Any, rows: Floats) -> NDArray[np.uint8]:
        """Rotated documents as `index.sa_encode` lays them out: list number, then code."""
        if not self.levelling:
            return index.sa_encode(rows * self.shrink)  # type: ignore[no-any-return]
        pq, coarse = index.pq, faiss.downcast_index(index.quantizer)
        centroids = faiss.rev_swig_ptr(coarse.get_xb(), index.nlist * pq.d).reshape(-1, pq.d)
        codebook = faiss.vector_to_array(pq.centroids).reshape(pq.M, pq.ksub, pq.dsub)
        lists = nearest(rows, centroids)
        rows, homes = rows[:, : -pq.dsub], centroids[lists, : -pq.dsub]
        codes = np.zeros((len(rows), 2 * pq.code_size), np.uint8)
        codes[:, : pq.M - 1] = pieces = encode((rows - homes) * self.gain, codebook[:-1])
        terms = -self.levelling / 2 * lengths(homes + decode(pieces, codebook[:-1])) ** 2
        codes[:, pq.M - 1] = np.abs(terms[:, None] - codebook[-1, :, -1]).argmin(axis=1)
        numbers = lists.astype("<u8")[:, None].view(np.uint8)[:, : index.coarse_code_size()]
        return np.hstack([numbers, codes[:, ::2] | codes[:, 1::2] << 4])


@dataclass(frozen=True)
class FaissCoder:
    codec: Codec
    empty: Any
    """The trained index, with nothing in it."""
    rotation: Floats | None
    geometry: Geometry
    metric: Metric
    oversampling: int = 0

    def asked(self, queries: Floats) -> Floats:
        return self._rotated(queries) + self.geometry.offset(self.empty.d)

    def decoded(self, documents: Floats) -> Floats:
        if self.codec.name == "flat":
            return documents
        codes = self.geometry.encode(self.empty, self._rotated(documents))
        return self.empty.sa_decode(codes)  # type: ignore[no-any-return]

    def kept(self, documents: Floats) -> Floats:
        return documents

    def _rotated(self, rows: Floats) -> Floats:
        return rows if self.rotation is None else rows @ self.rotation
