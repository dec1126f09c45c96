"""Qdrant's datatypes and quantisers: their settings and their sizes."""

import math
from typing import Any, NamedTuple

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.scores import Metric
from eigentrim.spectral.rotation import random_rotation, sign_rotation
from eigentrim.stores.codecs import (
    Codec,
    Footprint,
    Training,
    transform_bytes,
    unknown_codec,
    widest,
)
from eigentrim.stores.qdrant import simulation
from eigentrim.stores.qdrant.settings import DISTANCES
from eigentrim.transform import Transform

OVERSAMPLING = 4
OLDEST_TURBO_SERVER = (1, 18)
DEFAULT_LINKS = 16
_ID_BYTES = 24


class _Kind(NamedTuple):
    family: str
    bits: float


_KINDS = {
    "flat": _Kind("float", 32),
    "fp16": _Kind("float", 16),
    "sq8": _Kind("scalar", 8),
    "binary": _Kind("binary", 1),
    "turbo4": _Kind("turbo", 4),
    "turbo2": _Kind("turbo", 2),
    "turbo1": _Kind("turbo", 1),
    "product16": _Kind("product", 2),
    "product32": _Kind("product", 1),
    "product64": _Kind("product", 0.5),
}
_OTHER_NAMES = {
    "scalar": "sq8",
    "sq4": "turbo4",
    "turbo": "turbo4",
    "product": "product16",
    "pq": "product16",
}
_PRODUCT_ROWS = 256


def _code_bytes(kind: _Kind, k: int) -> int:
    if kind.family == "scalar":
        return math.ceil(k / 16) * 16 + 4
    if kind.family == "binary":
        return math.ceil(k / 128) * 16
    extra = 8 if kind.family == "turbo" else 0  # a scale and a correction
    return math.ceil(k * kind.bits / 8) + extra


def _footprint(kind: _Kind, k: int, value_bytes: float, links: int, count: int) -> Footprint:
    return Footprint(
        code=_code_bytes(kind, k),
        originals=0 if kind.family == "float" else value_bytes * k,
        ids=_ID_BYTES,
        # The lowest layer has up to 2m links a point, which Qdrant packs to about log2(n) bits.
        graph=round(2 * links * max(1.0, math.log2(count + 1) - 3) / 8, 1),
    )


def footprint_of(params: models.VectorParams, config: models.CollectionConfig, n: int) -> Footprint:
    """What a collection that we did not make costs for this vector."""
    datatype = getattr(params.datatype, "value", "float32")
    bits = int("".join(filter(str.isdigit, datatype)))
    kind = _Kind("float", bits)
    if quantisation := params.quantization_config or config.quantization_config:
        family, options = next(iter(quantisation.model_dump(mode="json").items()))
        if family == "product":
            kind = _Kind(family, 32 / int(options["compression"][1:]))
        elif family == "turbo":
            kind = _Kind(family, float((options["bits"] or "bits4")[4:].replace("_", ".")))
        else:
            width = {"two_bits": 2, "one_and_half_bits": 1.5}.get(options.get("encoding"), 1)
            kind = _Kind(family, 8) if family == "scalar" else _Kind("packed", width)
    return _footprint(kind, params.size, bits / 8, config.hnsw_config.m, n)


def _quantisation(kind: _Kind) -> Any:
    options: dict[str, dict[str, Any]] = {
        "scalar": {"type": "int8"},
        "binary": {"query_encoding": "scalar8bits"},
        "turbo": {"bits": f"bits{kind.bits:g}"},
        "product": {"compression": f"x{32 / kind.bits:g}"},
    }
    if kind.family not in options:
        return None
    return {kind.family: {**options[kind.family], "always_ram": True}}


def vector_params(
    codec: Codec, transform: Transform, original: models.VectorParams | None
) -> models.VectorParams:
    kind = _KINDS[codec.name]
    quantised = kind.family != "float"
    members: dict[str, Any] = {} if original is None else original.model_dump(exclude_none=True)
    if quantised:  # the codes are what is searched, so the vectors behind them can stay on disk
        members.pop("memory", None)
        members["on_disk"] = True
    half = kind.bits == 16 or (quantised and transform.unit_input)
    return models.VectorParams.model_validate(
        {
            **members,
            "size": transform.k,
            "distance": DISTANCES[transform.stored_metric],
            "datatype": "float16" if half else None,
            "quantization_config": _quantisation(kind),
        }
    )


def full_copy_params(transform: Transform) -> models.VectorParams:
    return models.VectorParams(
        size=transform.input_dim,
        distance=DISTANCES[transform.metric],
        datatype=models.Datatype.FLOAT16,
        on_disk=True,
        hnsw_config=models.HnswConfigDiff(m=0, payload_m=0),
    )


def is_rescored(codec: Codec) -> bool:
    """Whether its codes only choose candidates, which the stored vectors then rank."""
    return bool(_oversampling(_KINDS[codec.name]))


def _oversampling(kind: _Kind) -> int:
    return OVERSAMPLING if kind.bits < 8 else 0


class QdrantCodecs:
    store = "qdrant"

    def checked(self, codec: Codec, count: int) -> Codec:
        name = _OTHER_NAMES.get(codec.name, codec.name)
        if name not in _KINDS:
            raise unknown_codec(codec, "Qdrant", _KINDS)
        if (codec.m, codec.nlist, codec.nprobe) != (None, None, None):
            raise InputError("--m, --nlist and --nprobe belong to FAISS's codecs, not Qdrant's")
        if _KINDS[name].family == "product" and count < _PRODUCT_ROWS:
            raise InputError(f"{name} needs at least {_PRODUCT_ROWS} vectors; there are {count}")
        return codec.model_copy(update={"name": name})

    def within(
        self, budget: int, sizes: range, count: int, only: str | None
    ) -> list[tuple[int, Codec]]:
        bits = {
            name: kind.bits
            for name, kind in _KINDS.items()
            if only in (None, name) and (kind.family != "product" or count >= _PRODUCT_ROWS)
        }
        return widest(bits, lambda name, k: _code_bytes(_KINDS[name], k), budget, sizes)

    def is_coarse(self, codec: Codec, k: int) -> bool:
        return False  # coarse codes only choose candidates here; float vectors rank them

    def rotation(self, codec: Codec, training: Training) -> Floats | None:
        kind, k = _KINDS[codec.name], training.documents.shape[1]
        if kind.family == "binary":
            return sign_rotation(training.documents)
        if kind.family == "product" and k * kind.bits % 8 == 0:
            size = _code_bytes(kind, k)
            return simulation.product_quantiser(training.documents, size, rotate=True).rotation
        return random_rotation(k) if kind.family in ("scalar", "product") else None

    def train(self, codec: Codec, training: Training) -> simulation.Simulation:
        kind, sample = _KINDS[codec.name], training.documents
        metric: Metric = "euclid" if training.metric == "euclid" else "dot"
        decoded: simulation.Decode = np.asarray
        if kind.family == "scalar":
            decoded = simulation.scalar(sample)
        elif kind.family == "binary":
            decoded, metric = np.sign, "dot"
        elif kind.family == "turbo":
            decoded = simulation.turbo(sample, int(kind.bits))
        elif kind.family == "product":
            decoded = simulation.product(sample, _code_bytes(kind, sample.shape[1]))
        return simulation.Simulation(codec, metric, _oversampling(kind), decoded)

    def footprint(
        self, codec: Codec, dim: int, k: int, count: int, links: int = DEFAULT_LINKS
    ) -> Footprint:
        plain = _footprint(_KINDS[codec.name], k, 2, links, count)
        originals = plain.originals + (2 * dim if codec.rescore else 0)
        return plain.model_copy(update={"originals": originals, "fixed": transform_bytes(dim, k)})


CODECS = QdrantCodecs()
