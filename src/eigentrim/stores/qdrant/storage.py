"""The ways in which Qdrant can hold a dense vector: their names, their settings and their sizes."""

import math
from typing import Any, NamedTuple

from qdrant_client import models

Version = tuple[int, ...]

OLDEST_SERVER = (1, 16)
NEWEST_SERVER = (1, 19)
DEFAULT_LINKS = 16
ID_RAM = 36
_GRAPH_OFFSETS = 4.0
_TURBO_CODES_SINCE, _TURBO_DATATYPE_SINCE = (1, 18), (1, 19)
_VALUE_BYTES = {"float32": 4, "float16": 2, "uint8": 1}


class Codes(NamedTuple):
    """A quantisation, whose codes are searched in place of the stored vectors."""

    family: str
    bits: float

    def size(self, k: int) -> int:
        if self.family == "scalar":
            return math.ceil(k / 16) * 16 + 4
        if self.family == "binary":
            return math.ceil(k * self.bits / 128) * 16
        extra = 8 if self.family == "turbo" else 0  # a scale and a correction
        return math.ceil(k * self.bits / 8) + extra

    @property
    def rescored_by_default(self) -> bool:
        return self.family == "binary" or (self.family == "turbo" and self.bits < 4)

    def config(self, in_ram: bool) -> dict[str, Any]:
        options: dict[str, dict[str, Any]] = {
            "scalar": {"type": "int8"},
            "binary": {"query_encoding": "scalar8bits"},
            "turbo": {"bits": f"bits{self.bits:g}"},
            "product": {"compression": f"x{32 / self.bits:g}"},
        }
        return {self.family: {**options[self.family], "always_ram": in_ram}}


class Kind(NamedTuple):
    datatype: str
    codes: Codes | None = None

    def stored_size(self, k: int) -> int:
        if self.datatype in _VALUE_BYTES:
            return _VALUE_BYTES[self.datatype] * k
        return math.ceil(k * int(self.datatype.removeprefix("turbo")) / 8) + 4

    def code_size(self, k: int) -> int:
        """The bytes that a search compares with the query."""
        return self.codes.size(k) if self.codes else self.stored_size(k)

    @property
    def bits(self) -> float:
        return self.codes.bits if self.codes else self.stored_size(16) - self.stored_size(8)

    @property
    def since(self) -> Version:
        """The first server that has it."""
        if self.datatype.startswith("turbo"):
            return _TURBO_DATATYPE_SINCE
        return _TURBO_CODES_SINCE if self.codes and self.codes.family == "turbo" else OLDEST_SERVER


CODES = {
    "sq8": Codes("scalar", 8),
    "binary": Codes("binary", 1),
    "turbo4": Codes("turbo", 4),
    "turbo2": Codes("turbo", 2),
    "turbo1": Codes("turbo", 1),
    "product16": Codes("product", 2),
    "product32": Codes("product", 1),
    "product64": Codes("product", 0.5),
}
KINDS = {
    "flat": Kind("float32"),
    "fp16": Kind("float16"),
    **{name: Kind("float16", codes) for name, codes in CODES.items()},
    "tq4": Kind("turbo4"),
    **{f"tq4+{name}": Kind("turbo4", codes) for name, codes in CODES.items() if codes.bits < 4},
}
"""By the name of the codec."""


class Storage(NamedTuple):
    """How one vector of a collection is held."""

    kind: Kind
    size: int
    links: int = DEFAULT_LINKS
    vectors_in_ram: bool = True
    codes_in_ram: bool = True
    graph_in_ram: bool = True

    @property
    def searched_in_ram(self) -> bool:
        return self.codes_in_ram if self.kind.codes else self.vectors_in_ram


def storage_of(params: models.VectorParams, config: models.CollectionConfig) -> Storage:
    vectors_in_ram = codes_in_ram = in_ram(params, True)
    codes = None
    if quantisation := params.quantization_config or config.quantization_config:
        family, options = next(iter(quantisation.model_dump(mode="json").items()))
        codes = Codes(family, _bits(family, options))
        placed = options.get("memory")
        codes_in_ram = placed != "cold" if placed else bool(options["always_ram"] or vectors_in_ram)
    own, shared = params.hnsw_config, config.hnsw_config
    return Storage(
        Kind(getattr(params.datatype, "value", "float32"), codes),
        params.size,
        (shared.m or 0) if own is None or own.m is None else own.m,
        vectors_in_ram,
        codes_in_ram,
        in_ram(own, in_ram(shared, True)),
    )


def in_ram(settings: Any, default: bool) -> bool:
    """Qdrant 1.19's `memory` overrides the older `on_disk`."""
    if placed := getattr(settings, "memory", None):
        return bool(placed != "cold")
    on_disk = getattr(settings, "on_disk", None)
    return default if on_disk is None else not on_disk


def _bits(family: str, options: dict[str, Any]) -> float:
    if family == "product":
        return 32 / int(options["compression"][1:])
    if family == "turbo":
        return float((options["bits"] or "bits4")[4:].replace("_", "."))
    if family == "binary":
        return {"two_bits": 2, "one_and_half_bits": 1.5}.get(options["encoding"], 1)
    return 8


def graph_size(links: int, count: int, bits: float) -> float:
    """Bytes a point, fitted to the server's files; `bits` are those of what it is built on.

    A link is packed into about log2(n) bits. Of the 2m that a point may have, a wide graph uses a
    smaller share, and the noise of coarse codes leaves more standing.
    """
    each = 2.5 * (links / 8) ** (0.58 if bits < 2 else 0.4)
    return round(max(_GRAPH_OFFSETS, each * math.log2(count + 1)), 1)


def query_micros(storage: Storage, ef: int, rescored: int) -> float:
    """The server's CPU time for one query, fitted to measurements; only ratios carry over."""
    kind, size = storage.kind, storage.size
    visited = max(ef, rescored) * 3 * (storage.links or DEFAULT_LINKS) ** 0.6
    walk = visited * (0.04 + kind.code_size(size) * 3e-5 * min(8, 32 / kind.bits) ** 0.5)
    return float(120 + 0.05 * size + walk + rescored * (0.2 + kind.stored_size(size) * 1e-4))
