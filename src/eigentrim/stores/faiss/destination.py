"""Finding, vetting and creating a FAISS folder."""

from pathlib import Path
from typing import Any

from eigentrim.errors import InputError, some, warn
from eigentrim.stores.codecs import Codec, Codecs, Coder
from eigentrim.stores.faiss.codecs import CODECS
from eigentrim.stores.faiss.coder import FaissCoder
from eigentrim.stores.faiss.engine import Engine
from eigentrim.stores.faiss.folder import Folder, Manifest
from eigentrim.stores.faiss.target import FaissTarget
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.state import State
from eigentrim.transform import Transform


class FaissDestination:
    address: str | None = None

    def __init__(self, path: Path) -> None:
        self._folder, self.name = Folder(path), str(path)
        self.codecs: Codecs = CODECS

    def open(self, follow: bool = False) -> FaissTarget | None:
        manifest = self._folder.manifest()
        return None if manifest is None else FaissTarget(self._folder, manifest)

    def check(self, source: Source, codec: Codec) -> list[str]:
        if any(part.shard_key is not None for part in source.slices()):
            raise InputError(
                "FAISS cannot carry the source's custom shard keys; use a Qdrant target"
            )
        if source.other_vectors:
            warn(f"FAISS holds one vector a point; {some(source.other_vectors)} are not copied")
        return [f"FAISS folder {self._folder.path}"]

    def create(
        self, source: Source, transform: Transform, coder: Coder, state: State
    ) -> FaissTarget:
        if not isinstance(coder, FaissCoder):
            raise TypeError("a FAISS folder needs a coder that FAISS trained")
        return FaissTarget(self._folder, begun(self._folder, transform, coder, state))

    def close(self) -> None:
        """A target holds whatever is open."""


def begun(
    folder: Folder,
    transform: Transform,
    coder: FaissCoder,
    state: State,
    pending: dict[str, Any] | None = None,
) -> Manifest:
    """That of a new, empty collection, or of the one that another process has just made."""
    with folder.writing():
        folder.lock()
        if (manifest := folder.manifest()) is None:
            saved, index = folder.new("transform", "json"), folder.new("index", "faiss")
            saved.write(transform.to_json().encode())
            Engine.new(coder, transform).write(index.write, None)
            manifest = Manifest(
                transform=folder.finished(saved),
                index=folder.finished(index),
                codec=coder.codec,
                geometry=coder.geometry,
                state=state,
                pending=pending,
            )
            folder.publish(manifest, None)
        folder.unlock()
    return manifest
