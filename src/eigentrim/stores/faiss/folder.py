"""A FAISS collection's folder: immutable files, and a manifest that names the current ones."""

import hashlib
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, StringConstraints

from eigentrim.disk import flush, replace_text
from eigentrim.errors import CheckFailed, InputError
from eigentrim.stores.codecs import Codec
from eigentrim.stores.faiss.codecs import Geometry
from eigentrim.stores.state import State
from eigentrim.transform.record import FORMAT, sealed, unsealed

_MANIFEST = "manifest.json"
_LOCK = "writer.lock"
_GENERATED = r"(index|records|transform)-[0-9a-f]{12}\.(faiss|sqlite|json)"
_OURS = re.compile(rf"{_GENERATED}|manifest\.json\.[0-9a-f]{{8}}\.tmp")
_MAX_MANIFEST_BYTES = 16 << 20


class File(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Annotated[str, StringConstraints(pattern=f"^{_GENERATED}$")]
    sha256: str


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    transform: File
    index: File
    records: tuple[File, ...] = ()
    codec: Codec
    geometry: Geometry
    count: int = 0
    next_label: int = 0
    bare: bool = True
    """Every id is its own label, and there are no payloads, so a search needs no records."""
    state: State

    @property
    def files(self) -> tuple[File, ...]:
        return (self.transform, self.index, *self.records)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._lock = FileLock(self.path / _LOCK, timeout=0, thread_local=False)

    def manifest(self) -> Manifest | None:
        """None if there is nothing here, or only what a run left before its first save."""
        file = self.path / _MANIFEST
        if file.is_file() and file.stat().st_size < _MAX_MANIFEST_BYTES:
            return unsealed(Manifest, file.read_bytes(), str(file))
        if self.path.is_file() or (self.path.is_dir() and not self._only_leftovers()):
            raise InputError(
                f"{self.path} exists, but is not an eigentrim collection (it has no {_MANIFEST})"
            )
        return None

    def _only_leftovers(self) -> bool:
        """Records come after the first manifest, so with them this is a damaged collection."""
        names = [path.name for path in self.path.iterdir() if path.name != _LOCK]
        return all(_OURS.fullmatch(name) and not name.startswith("records") for name in names)

    def checked(self, file: File) -> Path:
        path = self.path / file.name
        if _sha256(path) != file.sha256:
            raise InputError(f"{path} is damaged: its checksum does not match; restore a backup")
        return path

    def new_path(self, kind: str, suffix: str) -> Path:
        return self.path / f"{kind}-{uuid.uuid4().hex[:12]}.{suffix}"

    def finished(self, path: Path) -> File:
        flush(path)
        return File(name=path.name, sha256=_sha256(path))

    def publish(self, manifest: Manifest) -> None:
        flush(self.path)
        replace_text(self.path / _MANIFEST, sealed(manifest))
        self.sweep()

    def sweep(self) -> None:
        """Remove our files that the manifest does not name. Readers keep those they have open."""
        manifest = self.manifest()
        current = {file.name for file in manifest.files} if manifest else set()
        for path in self.path.iterdir():
            if _OURS.fullmatch(path.name) and path.name not in current:
                with suppress(OSError):
                    path.unlink()

    @property
    def locked(self) -> bool:
        return self._lock.is_locked

    def lock(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            if not self.locked:
                self._lock.acquire()
        except Timeout:
            raise CheckFailed(
                f"another run or writer has {self.path} open; close it first"
            ) from None

    def unlock(self) -> None:
        self._lock.release(force=True)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
