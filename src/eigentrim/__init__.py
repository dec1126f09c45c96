"""Shrink the embeddings in a Qdrant or FAISS collection and keep its search quality."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eigentrim.client import AsyncCompressedQdrantClient as AsyncCompressedQdrantClient
    from eigentrim.client import CompressedQdrantClient as CompressedQdrantClient
    from eigentrim.collection import CompressedCollection as CompressedCollection
    from eigentrim.errors import CheckFailed as CheckFailed
    from eigentrim.errors import EigentrimError as EigentrimError
    from eigentrim.errors import EigentrimWarning as EigentrimWarning
    from eigentrim.errors import InputError as InputError
    from eigentrim.errors import StoreError as StoreError
    from eigentrim.errors import UntranslatableError as UntranslatableError
    from eigentrim.fitting.fit import fit as fit
    from eigentrim.labels import LabeledQueries as LabeledQueries
    from eigentrim.planning.planner import plan as plan
    from eigentrim.planning.survey import survey as survey
    from eigentrim.planning.sweep import sweep as sweep
    from eigentrim.stores.locations import QdrantLocation as QdrantLocation
    from eigentrim.stores.protocols.searching import Hit as Hit
    from eigentrim.stores.protocols.searching import Neighbours as Neighbours
    from eigentrim.transform import Transform as Transform

# Names load on first use, so that importing the package does not pay for qdrant-client or FAISS.
_HOMES = {
    "AsyncCompressedQdrantClient": "client",
    "CheckFailed": "errors",
    "CompressedCollection": "collection",
    "CompressedQdrantClient": "client",
    "EigentrimError": "errors",
    "EigentrimWarning": "errors",
    "Hit": "stores.protocols.searching",
    "InputError": "errors",
    "LabeledQueries": "labels",
    "Neighbours": "stores.protocols.searching",
    "QdrantLocation": "stores.locations",
    "StoreError": "errors",
    "Transform": "transform",
    "UntranslatableError": "errors",
    "fit": "fitting.fit",
    "plan": "planning.planner",
    "survey": "planning.survey",
    "sweep": "planning.sweep",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'eigentrim' has no attribute {name!r}")
        return getattr(import_module(f"eigentrim.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
