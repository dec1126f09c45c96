"""A complete index file, for when the saved one lacks changes. It needs no lock."""

import hashlib
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from eigentrim.disk import replacing
from eigentrim.errors import StoreError
from eigentrim.stores.faiss.contents import Contents


def export(contents: Contents, folder: Path) -> Path:
    """The next writer or export removes it. If the folder is read-only, it goes elsewhere."""
    saved = "".join(file.sha256 for file in contents.manifest.files)
    state = uuid.uuid4().hex if contents.unsaved else hashlib.sha256(saved.encode()).hexdigest()
    path = folder / f"export-{state[:12]}.faiss"
    if path.exists():
        return path
    with suppress(OSError):
        for older in folder.glob("export-*.faiss"):
            older.unlink(missing_ok=True)
        return _written(contents, path)
    try:
        return _written(contents, Path(tempfile.mkdtemp(prefix="eigentrim-")) / path.name)
    except OSError as error:
        raise StoreError(f"cannot write a complete index file for {folder}: {error}") from error


def _written(contents: Contents, path: Path) -> Path:
    with replacing(path) as file:
        contents.write_index(file.write)
    return path
