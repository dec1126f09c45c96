"""A folder that holds its vectors whole, until it has enough of them to fit on."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from eigentrim.disk import flush
from eigentrim.errors import CheckFailed
from eigentrim.scores import Metric
from eigentrim.stores.batch import Batch
from eigentrim.stores.codecs import Codec
from eigentrim.stores.faiss.coder import FaissCoder, Geometry
from eigentrim.stores.faiss.destination import begun
from eigentrim.stores.faiss.folder import Folder
from eigentrim.stores.faiss.target import FaissTarget
from eigentrim.stores.state import Origin, State
from eigentrim.transform import Transform
from eigentrim.transform.record import FitRecord

METHOD = "uncompressed"

Build = Callable[[Batch, dict[str, Any], Path], None]
"""Compresses the points, given the options that were kept, into a new folder."""


def begin(path: Path, dim: int, metric: Metric, options: dict[str, Any]) -> None:
    """Make an empty one, unless another process has."""
    fit, zero = FitRecord(method=METHOD, reason="too few vectors to fit on yet"), np.zeros(dim)
    transform = Transform(np.eye(dim, dtype=np.float32), zero, zero, metric, False, fit)
    origin = Origin(collection=None, vector="", same_server=False, count=0, witnesses=())
    state = State(origin=origin, request="", phase="live")
    stored = transform.stored_metric
    index = faiss.IndexFlatL2(dim) if stored == "euclid" else faiss.IndexFlatIP(dim)
    coder = FaissCoder(Codec(name="flat"), index, None, Geometry(), stored)
    begun(Folder(path), transform, coder, state, options)


def compress(path: Path, enough: int, build: Build) -> None:
    """If it holds `enough` vectors, put what `build` makes of it in its place, in one step."""
    folder = Folder(path)
    if (manifest := folder.manifest()) is None:
        return
    with closing(FaissTarget(folder, manifest)) as target:
        try:
            target.acquire()
        except CheckFailed:  # another store has come in, and sees to it after its own write
            return
        manifest = folder.manifest()
        if manifest is None or manifest.pending is None:
            return
        if len(target.matching({"must": [{"has_vector": ""}]})) < enough:
            return
        with tempfile.TemporaryDirectory(prefix="eigentrim-") as scratch:
            build(target.retrieve(target.matching()), manifest.pending, draft := Path(scratch))
            if made := Folder(draft).manifest():
                with folder.writing():
                    for file in made.files:
                        flush(Path(shutil.copyfile(draft / file.name, folder.path / file.name)))
                    folder.publish(made, manifest)
