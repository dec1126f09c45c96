"""Where queries, as a user gave them, meet the collection that they are for."""

from typing import Any

from eigentrim.labels import LabeledQueries
from eigentrim.stores.protocols.searching import Index
from eigentrim.stores.protocols.sources import Source


def bound(queries: Any, collection: Source | Index) -> LabeledQueries | None:
    """Wherever queries are asked for, a bare matrix stands for unlabelled ones."""
    if queries is None or isinstance(queries, LabeledQueries):
        return queries
    return LabeledQueries(queries)
