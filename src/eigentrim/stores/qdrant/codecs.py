"""Qdrant's codecs: which of them a server has, how they are set up, and how they will rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.ids import PointId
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
from eigentrim.stores.qdrant import searching, simulation, turbo4
from eigentrim.stores.qdrant.settings import DISTANCES
from eigentrim.stores.qdrant.storage import (
    DEFAULT_LINKS,
    ID_RAM,
    KINDS,
    NEWEST_SERVER,
    Kind,
    Version,
    graph_size,
    storage_of,
)
from eigentrim.transform import Transform

OVERSAMPLING = 4
"""For the full-size copy, where there is one."""
DEFAULT_THRESHOLD = 10_000
_LEAST_THRESHOLD = 10
_OTHER_NAMES = {
    "scalar": "sq8",
    "sq4": "turbo4",
    "turbo": "turbo4",
    "product": "product16",
    "pq": "product16",
}
_PRODUCT_ROWS = 256


def _footprint(kind: Kind, k: int, links: int, count: int) -> Footprint:
    return Footprint(
        code=kind.code_size(k),
        originals=kind.stored_size(k) if kind.codes else 0,
        ids=ID_RAM,
        graph=graph_size(links, count, kind.bits),
    )


def footprint_of(params: models.VectorParams, config: models.CollectionConfig, n: int) -> Footprint:
    """What a collection that we did not make costs for this vector."""
    storage = storage_of(params, config)
    return _footprint(storage.kind, storage.size, storage.links, n)


def kind_of(codec: Codec, unit_input: bool) -> Kind:
    """Behind codes, only unit vectors are sure to fit float16's range."""
    kind = KINDS[codec.name]
    wide = kind.codes and kind.datatype == "float16" and not unit_input
    return kind._replace(datatype="float32") if wide else kind


def scaled_threshold(
    kilobytes: int, codec: Codec, transform: Transform, original: models.VectorParams | None
) -> int:
    """The threshold that as many compressed vectors reach as it took original ones.

    Qdrant counts these in kilobytes. Left alone, they would have it scan, or leave without an
    index, thirty times as many points as before. 0 switches one off, and stays 0.
    """
    before = Kind(getattr(original and original.datatype, "value", "float32"))
    after = kind_of(codec, transform.unit_input).stored_size(transform.k)
    scaled = round(kilobytes * after / before.stored_size(transform.input_dim))
    return min(kilobytes, max(scaled, _LEAST_THRESHOLD))


def vector_params(
    codec: Codec,
    transform: Transform,
    original: models.VectorParams | None,
    full_scan_threshold: int = DEFAULT_THRESHOLD,
) -> models.VectorParams:
    """`full_scan_threshold` is the source collection's."""
    kind = kind_of(codec, transform.unit_input)
    members: dict[str, Any] = {} if original is None else original.model_dump(exclude_none=True)
    if kind.codes or codec.on_disk or kind.datatype == "turbo4":
        members.pop("memory", None)  # what is searched belongs in RAM, and what is behind it not
        members["on_disk"] = bool(kind.codes or codec.on_disk)
    graph = members.setdefault("hnsw_config", {})
    scanned = graph.get("full_scan_threshold", full_scan_threshold)
    graph["full_scan_threshold"] = scaled_threshold(scanned, codec, transform, original)
    if codec.links:
        graph["m"] = codec.links
    return models.VectorParams.model_validate(
        {
            **members,
            "size": transform.k,
            "distance": DISTANCES[transform.stored_metric],
            "datatype": None if kind.datatype == "float32" else kind.datatype,
            "quantization_config": kind.codes and kind.codes.config(not codec.on_disk),
        }
    )


def unscaled_threshold(kilobytes: int, codec: Codec, transform: Transform) -> int:
    """Undo `scaled_threshold`, for originals in float32."""
    after = kind_of(codec, transform.unit_input).stored_size(transform.k)
    return round(kilobytes * Kind("float32").stored_size(transform.input_dim) / after)


def original_params(
    codec: Codec, transform: Transform, stored: models.VectorParams
) -> models.VectorParams:
    """Undo `vector_params`: what the user chose, without what the codec did."""
    kind, members = kind_of(codec, transform.unit_input), stored.model_dump(exclude_none=True)
    if kind.codes or kind.datatype == "turbo4":
        members["on_disk"] = codec.on_disk
    graph = members.get("hnsw_config", {})
    if scanned := graph.get("full_scan_threshold"):
        graph["full_scan_threshold"] = unscaled_threshold(scanned, codec, transform)
    if codec.links:
        graph.pop("m", None)
    shape = {"size": transform.input_dim, "distance": DISTANCES[transform.metric]}
    return models.VectorParams.model_validate(
        members | shape | {"datatype": None, "quantization_config": None}
    )


def full_copy_params(transform: Transform) -> models.VectorParams:
    return models.VectorParams(
        size=transform.input_dim,
        distance=DISTANCES[transform.metric],
        datatype=models.Datatype.FLOAT16,
        on_disk=True,
        hnsw_config=models.HnswConfigDiff(m=0, payload_m=0),
    )


def _family(codec: Codec) -> str | None:
    return codes.family if (codes := KINDS[codec.name].codes) else None


@dataclass(frozen=True)
class QdrantCodecs:
    """Those of one version of the server; with none, of the newest."""

    version: Version | None = None
    rotates: bool = True
    """Whether a rotation that suits the codes is folded into the transform."""
    strict: models.StrictModeConfigOutput | None = None
    """The collection's limits, which a target inherits, and which may cap a search."""
    store = "qdrant"
    local = None

    def has(self, kind: Kind) -> bool:
        return kind.since <= (self.version or NEWEST_SERVER)

    def search_params(self, codec: Codec, count: int) -> dict[str, Any]:
        """Those of a search for ten points, among `count`."""
        return searching.search_params(searching.settled(codec, count), self.strict, DEPTH)

    def oversampling(self, codec: Codec) -> float:
        """That of such a search; 0 if the codes rank."""
        return float(self.search_params(codec, 0).get("quantization", {}).get("oversampling", 0))

    def checked(self, codec: Codec, count: int) -> Codec:
        name = _OTHER_NAMES.get(codec.name, codec.name)
        if name not in KINDS:
            raise unknown_codec(codec, "Qdrant", KINDS)
        codec = codec.model_copy(update={"name": name})
        if not self.has(KINDS[name]):
            now, needed = (".".join(map(str, v)) for v in (self.version or (), KINDS[name].since))
            raise InputError(
                f"Qdrant {now} is too old to hold the transform and the {name} codec; "
                f"upgrade it to {needed} or later"
            )
        if (codec.m, codec.nlist, codec.nprobe) != (None, None, None):
            raise InputError("--m, --nlist and --nprobe belong to FAISS's codecs, not Qdrant's")
        if _family(codec) == "product" and count < _PRODUCT_ROWS:
            raise InputError(f"{name} needs at least {_PRODUCT_ROWS} vectors; there are {count}")
        return codec

    def within(
        self, budget: int, sizes: range, count: int, only: str | None
    ) -> list[tuple[int, Codec]]:
        """A lossy datatype makes no code smaller, so it is offered only by name."""
        products = count >= _PRODUCT_ROWS and (only or find_spec("faiss"))
        bits = {
            name: kind.bits
            for name, kind in KINDS.items()
            if (name == only if only else kind.datatype != "turbo4")
            and self.has(kind)
            and (products or _family(Codec(name=name)) != "product")
        }
        return widest(bits, lambda name, k: KINDS[name].code_size(k), budget, sizes)

    def is_coarse(self, codec: Codec, k: int) -> bool:
        return False  # coarse codes only choose candidates here; the stored vectors rank them

    def rotation(self, codec: Codec, training: Training) -> Floats | None:
        kind, family, k = KINDS[codec.name], _family(codec), training.documents.shape[1]
        if not self.rotates:
            return None
        if family == "binary":
            return sign_rotation(training.documents)
        if family == "product" and k * kind.bits % 8 == 0:
            size = kind.code_size(k)
            return simulation.product_quantiser(training.documents, size, rotate=True).rotation
        return random_rotation(k) if family in ("scalar", "product") else None

    def train(self, codec: Codec, training: Training) -> simulation.Simulation:
        kind, family, sample = KINDS[codec.name], _family(codec), training.documents
        metric: Metric = "euclid" if training.metric == "euclid" else "dot"
        kept: simulation.Decode = np.asarray
        if kind.datatype == "turbo4":
            kept = turbo4.rounded
        coded: simulation.Decode = np.asarray
        if family == "scalar":
            coded = simulation.scalar(sample)
        elif family == "binary":
            coded, metric = np.sign, "dot"
        elif family == "turbo":
            coded = simulation.turbo(sample, int(kind.bits))
        elif family == "product":
            coded = simulation.product(sample, kind.code_size(sample.shape[1]))
        return simulation.Simulation(
            searching.settled(codec, training.count),
            metric,
            int(self.oversampling(codec)),
            lambda rows: coded(kept(rows)),
            kept,
        )

    def footprint(
        self,
        codec: Codec,
        dim: int,
        k: int,
        count: int,
        links: int = DEFAULT_LINKS,
        *,
        ids: Sequence[PointId] = (),
    ) -> Footprint:
        plain = _footprint(KINDS[codec.name], k, codec.links or links, count)
        originals = plain.originals + (2 * dim if codec.rescore else 0)
        return plain.model_copy(update={"originals": originals, "fixed": transform_bytes(dim, k)})


CODECS = QdrantCodecs()
