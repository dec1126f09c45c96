"""A FAISS collection's folder: files that at most grow, and a manifest that says what counts."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, StringConstraints

from eigentrim.disk import flush, replace_text
from eigentrim.errors import CheckFailed, EigentrimError, InputError, StoreError
from eigentrim.stores.codecs import Codec
from eigentrim.stores.faiss.coder import Geometry
from eigentrim.stores.faiss.labelling import Labelling
from eigentrim.stores.faiss.log import Log, own
from eigentrim.stores.state import State
from eigentrim.transform.record import sealed, unsealed

FORMAT = 2

_MANIFEST = "manifest.json"
_LOCK = "writer.lock"
_GENERATED = r"(index|export|table|records|transform)-[0-9a-f]{12}\.(faiss|bin|sqlite|json)"
_OURS = re.compile(rf"{_GENERATED}|({_GENERATED}|manifest\.json)\.[0-9a-f]{{8}}\.tmp")
_MAX_MANIFEST_BYTES = 16 << 20
_HEAD_BYTES = 4096


class File(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: Annotated[str, StringConstraints(pattern=f"^{_GENERATED}$")]
    sha256: str
    size: int | None = None
    """How many bytes count. In format 1, all did."""


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    transform: File
    index: File
    table: File | None = None
    records: tuple[File, ...] = ()
    """One file, once there are points; in format 1, any number of SQLite files and no table."""
    codec: Codec
    geometry: Geometry
    labelling: Labelling = Labelling()
    state: State
    pending: dict[str, str | int | float] | None = None
    """While it holds too few vectors to fit on: the options that are to compress it."""

    @property
    def files(self) -> tuple[File, ...]:
        return (self.transform, self.index, *self.records, *filter(None, [self.table]))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self._lock = FileLock(self.path / _LOCK, timeout=0, thread_local=False)
        self._manifest = self.path / _MANIFEST

    def manifest(self) -> Manifest | None:
        """None if there is nothing here, or only what a run left before its first save."""
        file = self._manifest
        if not file.is_file() and (
            not self.path.exists() or (self.path.is_dir() and self._only_leftovers())
        ):
            return None
        # It is looked for again, since another process may just have made the collection.
        if not (file.is_file() and file.stat().st_size < _MAX_MANIFEST_BYTES):
            raise InputError(
                f"{self.path} exists, but is not an eigentrim collection (it has no {_MANIFEST})"
            )
        return unsealed(Manifest, file.read_bytes(), str(file))

    def head(self) -> bytes:
        """The start of the manifest, where a change to any file shows. It takes a few µs."""
        with suppress(OSError), self._manifest.open("rb", buffering=0) as file:
            return file.read(_HEAD_BYTES)
        return b""

    def _only_leftovers(self) -> bool:
        """Records come after the first manifest, so with them this is a damaged collection."""
        names = [path.name for path in self.path.iterdir() if path.name != _LOCK]
        return all(_OURS.fullmatch(name) and not name.startswith("records") for name in names)

    def opened(self, files: tuple[File, ...]) -> dict[File, Log]:
        """All are opened before any is checked, so that a writer has little time to remove one."""
        logs = {file: Log((path := self.path / file.name).open("rb"), path) for file in files}
        for file, log in logs.items():
            log.check(file.size, file.sha256)
        return logs

    def new(self, kind: str, suffix: str) -> Log:
        return Log.new(self.path / f"{kind}-{uuid.uuid4().hex[:12]}.{suffix}")

    def finished(self, log: Log) -> File:
        log.sync()
        return File(name=Path(log.file.name).name, sha256=log.sha256, size=log.size)

    def publish(self, manifest: Manifest, previous: Manifest | None) -> None:
        names = [[file.name for file in each.files] for each in (manifest, previous) if each]
        same_files = len(names) == 2 and names[0] == names[1]
        if not same_files:
            flush(self.path)
        replace_text(self._manifest, sealed(manifest))
        if not same_files:
            self.sweep()

    def sweep(self) -> None:
        """Remove what is ours but not saved. Readers keep the files that they have open."""
        manifest = self.manifest()
        sizes = {file.name: file.size for file in manifest.files} if manifest else {}
        for path in self.path.iterdir():
            with suppress(OSError):
                if _OURS.fullmatch(path.name) and path.name not in sizes:
                    path.unlink()
                elif (size := sizes.get(path.name)) and path.stat().st_size > size and own(path):
                    os.truncate(path, size)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """After a failure, what it left is removed, and the next writer may come in."""
        try:
            yield
        except BaseException as error:
            if self.locked:
                with suppress(OSError, EigentrimError):
                    self.sweep()
                self.unlock()
            if isinstance(error, OSError):
                raise StoreError(
                    f"cannot write to {self.path}: {error}; what was last saved is intact"
                ) from error
            raise

    def size(self, manifest: Manifest) -> int:
        paths = [path for path in self.path.glob("*.json") if path.stem.isalpha()]  # notes too
        paths += [self.path / file.name for file in manifest.files if not file.size]
        saved = sum(file.size or 0 for file in manifest.files)
        return saved + sum(path.stat().st_size for path in paths if path.exists())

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
