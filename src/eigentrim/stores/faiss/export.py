"""A complete index file, for when the saved one lacks changes or a revision. It needs no lock."""

import hashlib
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from eigentrim.disk import replacing
from eigentrim.errors import StoreError
from eigentrim.stores.faiss.contents import Contents
from eigentrim.transform import Transform


def export(contents: Contents, folder: Path, transform: Transform) -> Path:
    """The next writer or export removes it. If the folder is read-only, it goes elsewhere."""
    saved = "".join(file.sha256 for file in contents.manifest.files) + str(transform.revision)
    state = uuid.uuid4().hex if contents.unsaved else hashlib.sha256(saved.encode()).hexdigest()
    path = folder / f"export-{state[:12]}.faiss"
    if path.exists():
        return path
    with suppress(OSError):
        for older in folder.glob("export-*.faiss"):
            older.unlink(missing_ok=True)
        return _written(contents, path, transform)
    try:
        return _written(
            contents, Path(tempfile.mkdtemp(prefix="eigentrim-")) / path.name, transform
        )
    except OSError as error:
        raise StoreError(f"cannot write a complete index file for {folder}: {error}") from error


def _written(contents: Contents, path: Path, transform: Transform) -> Path:
    with replacing(path) as file:
        contents.write_index(file.write, transform)
    return path
