"""What Qdrant's quantisers will make of a vector. It trains its own, so these only predict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.scores import Metric
from eigentrim.stores.codecs import Codec
from eigentrim.stores.local import require_faiss
from eigentrim.stores.qdrant import turbo4

if TYPE_CHECKING:
    from eigentrim.stores.product import ProductQuantiser

Decode = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Simulation:
    codec: Codec
    metric: Metric
    oversampling: int
    decoded: Decode
    kept: Decode
    """What is left of a document in the stored vector that ranks the candidates."""

    def asked(self, queries: Floats) -> Floats:
        return queries


def scalar(sample: Floats) -> Decode:
    levels = np.linspace(sample.min(), sample.max(), 128, dtype=np.float32)
    return lambda rows: _grid(rows, levels)


def product(sample: Floats, code_bytes: int) -> Decode:
    trained = product_quantiser(sample[:10_000], code_bytes, rotate=False)
    from eigentrim.stores.product import quantise

    padding = trained.rotation
    return lambda rows: quantise(rows @ padding, trained.codebook) @ padding.T


def product_quantiser(sample: Floats, code_bytes: int, rotate: bool) -> ProductQuantiser:
    require_faiss()
    from eigentrim.stores.product import train_product  # FAISS loads only when it is needed

    return train_product(sample, code_bytes, 8, 0, rotate)


def _grid(rows: Floats, levels: Floats) -> Floats:
    return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, rows)]


def turbo(sample: Floats, bits: int) -> Decode:
    """Rotate, round each standardised coordinate to Lloyd-Max levels, and keep the length."""
    rotation = turbo4.rotation(sample.shape[1])
    rotated = unit(sample[:4096]) @ rotation
    mean, spread = rotated.mean(axis=0), np.maximum(rotated.std(axis=0), 1e-12)

    def decoded(rows: Floats) -> Floats:
        rounded = turbo4.nearest((unit(rows) @ rotation - mean) / spread, bits) * spread + mean
        return unit(rounded) @ rotation.T * lengths(rows)[:, None]  # type: ignore[no-any-return]

    return decoded
