"""What a FAISS search costs in time, and how much quality that time is worth.

Choices rest on this model and not on a clock, so that the same inputs give the same index. Its
constants were fitted to one core of a server with AVX-512; only their ratios matter.
"""

import math

from eigentrim.stores.codecs import Codec

SCALAR = {
    "flat": ("Flat", 32),
    "fp16": ("SQfp16", 16),
    "sq8": ("SQ8", 8),
    "sq4": ("SQ4", 4),
    "binary": ("RaBitQ", 1),
}
PRODUCT_BITS = {"ivfpq": 8, "opq": 8, "fastscan": 4}
_RABITQ_FACTORS = 8
_DIMENSIONS_PER_BYTE = 4
_USUAL_PROBES = 1 / 8

_CALL = 10_000
"""Nanoseconds that a query takes whatever the index: checking, projecting, building hits."""
_SCALAR_VALUE = 0.1
_CENTROID_VALUE = 0.02
_PRODUCT_BYTE = {4: 0.025, 8: 0.45}
_PRODUCT_LIST = {4: 130, 8: 1000}
_PRICE = 0.07
_SMALL = 40_000


def pieces(codec: Codec, k: int) -> int:
    return codec.m or math.ceil(k / _DIMENSIONS_PER_BYTE) * 8 // PRODUCT_BITS[codec.name]


def code_bytes(codec: Codec, k: int) -> int:
    if codec.name in PRODUCT_BITS:
        return math.ceil(pieces(codec, k) * PRODUCT_BITS[codec.name] / 8)
    bits = SCALAR[codec.name][1]
    return math.ceil(k * bits / 8) + (_RABITQ_FACTORS if bits == 1 else 0)


def lists(codec: Codec, count: int) -> int:
    """Four-bit codebooks are 16 times smaller, which leaves room for more centroids."""
    if codec.nlist or count < 1024:
        return codec.nlist or 1
    if PRODUCT_BITS[codec.name] == 4:
        return round(2 * math.sqrt(count))
    return int(2 ** round(math.log2(count) / 2))


def cost(codec: Codec, k: int, count: int) -> float:
    if codec.name in SCALAR:
        return _CALL + _SCALAR_VALUE * k * count
    bits, nlist = PRODUCT_BITS[codec.name], lists(codec, count)
    each = _PRODUCT_LIST[bits] + _PRODUCT_BYTE[bits] * code_bytes(codec, k) * count / nlist
    probes = min(nlist, codec.nprobe or math.ceil(_USUAL_PROBES * nlist))
    return _CALL + _CENTROID_VALUE * k * (nlist + (1 << bits)) + probes * each


def price(codec: Codec, k: int, count: int) -> float:
    """A code's own error halves with each bit a dimension, and so does what speed may add to it.

    Any search of a small collection is quick, and eight-bit product codes are for those who want
    exactness before speed.
    """
    exact: bool = PRODUCT_BITS.get(codec.name) == 8
    return _PRICE * min(1.0, count / _SMALL) / math.exp2(8 * code_bytes(codec, k) / k + 2 * exact)
