"""What must hold before a user writes to a target directly."""

from typing import Any

from qdrant_client import models

from eigentrim.errors import InputError
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX, MIRRORED, WRITTEN, is_written, read_state

_DENIALS = ("403", "PERMISSION_DENIED")


def require_no_hidden_mirror(client: Any, name: str, info: models.CollectionInfo) -> None:
    """Qdrant lists only the aliases that a key names, so a narrow key sees no mirror."""
    if (info.config.metadata or {}).get(MIRRORED) != name:
        return
    try:
        client.collection_exists(MIRROR_PREFIX + name)
    except Exception as error:
        if not _is_denial(error):
            raise
        raise InputError(
            f"{name!r} mirrors its source, which must get every write; give this key access to "
            f"the source and to {MIRROR_PREFIX + name!r} too, or finalise the migration"
        ) from None


def claim(client: Any, name: str, info: models.CollectionInfo) -> None:
    """Outside a cut-over, record that the target has writes that no pass may undo."""
    phase = read_state(info, name).phase
    if phase == "copying":
        raise InputError(f"the migration into {name!r} has not finished")
    if phase == "live" or is_written(info):
        return
    try:
        client.update_collection(name, metadata={WRITTEN: True})
    except Exception as error:
        if not _is_denial(error):
            raise
        raise InputError(
            f"the first write to {name!r} must be recorded, which this key may not do; "
            "cut over to it first, or write once with a key that manages collections"
        ) from None


def _is_denial(error: Exception) -> bool:
    return any(sign in str(error) for sign in _DENIALS)
