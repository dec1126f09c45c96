"""Connections to qdrant-client's embedded mode, in a folder."""

import threading
from pathlib import Path

from qdrant_client import QdrantClient

from eigentrim.errors import InputError
from eigentrim.stores.qdrant.connection import Connection


class Unmade(Connection):
    """Stands in for a folder that is not there, and should not be until there is a need."""

    def __init__(self, folder: Path) -> None:
        super().__init__(QdrantClient(":memory:"))
        self.folder, self.address = folder, str(folder)


_folders: dict[Path, tuple[QdrantClient, list[object]]] = {}
_folders_lock = threading.Lock()


def open_folder(folder: Path) -> Connection:
    """Embedded mode allows one client for a folder, so a source and its target share it."""
    folder, ticket = folder.resolve(), object()
    with _folders_lock:
        if folder not in _folders:
            try:
                opened = QdrantClient(path=str(folder), force_disable_check_same_thread=True)
            except RuntimeError as error:
                raise InputError(
                    f"{folder} is open in another Qdrant client; close that one, or pass it in"
                ) from error
            _folders[folder] = (opened, [])
        client, tickets = _folders[folder]
        tickets.append(ticket)

    def release() -> None:
        with _folders_lock:
            if ticket in tickets:
                tickets.remove(ticket)
                if not tickets:
                    _folders.pop(folder)[0].close()

    return Connection(client, release=release)
