"""Opening a file or a folder of vectors, by what it holds."""

from pathlib import Path

from eigentrim.errors import InputError
from eigentrim.readers.shards import shards_of, split_pattern
from eigentrim.readers.text import is_gzipped, kind_of, suffix_of
from eigentrim.readers.vectors import FvecsFile, NpyFile, Stacked, VectorFile

_BY_NAME = {".npy": "npy", ".fvecs": "fvecs", ".parquet": "parquet", ".pq": "parquet"}
_EXPORTS = {
    "HDF5": 'numpy.save("docs.npy", h5py.File(path)["train"][:]), and give its --metric',
    "Arrow": 'dataset.to_parquet("docs.parquet")',
}
_UNREAD = (".pkl", ".pickle", ".pt", ".pth", ".safetensors", ".bin", ".bvecs", ".ivecs", ".fbin")


def open_vectors(
    location: str | Path, column: str | None = None, queries: bool = False
) -> VectorFile:
    """Of a folder that holds both, the documents or else the `queries`."""
    path, pattern = split_pattern(location)
    paths = shards_of(path, pattern, queries) if path.is_dir() else [path]
    kind = _kind(paths[0])
    if kind == "parquet":
        from eigentrim.readers.parquet import ParquetFiles
        from eigentrim.readers.tables.arrow import has_lists

        if has_lists(paths[0]):
            return ParquetFiles(path, paths, column)
    if kind in ("text", "workbook", "parquet"):
        from eigentrim.readers.records import RecordFiles

        return RecordFiles(paths, column)
    files = [_matrix(shard, _kind(shard), column) for shard in paths]
    return files[0] if len(files) == 1 else Stacked(files, paths)


def _kind(path: Path) -> str:
    kind, suffix = kind_of(path), suffix_of(path)
    if suffix == ".fvecs" or kind == "text":
        return suffix if suffix in _UNREAD else _BY_NAME.get(suffix, kind)
    return kind


def _matrix(path: Path, kind: str, column: str | None) -> VectorFile:
    if kind not in ("npy", "npz", "fvecs"):
        how = _EXPORTS.get(kind, 'numpy.save("docs.npy", vectors)')
        raise InputError(
            f"{path}: {kind} files are not read as vectors; export them to .npy, .fvecs or "
            f".parquet, as in {how}"
        )
    if kind != "npz":
        refuse_option("--vector", column, path)
    if kind == "npz" or (kind == "npy" and is_gzipped(path)):
        from eigentrim.readers.archives import ArchiveFile

        return ArchiveFile(path, column)
    return NpyFile(path) if kind == "npy" else FvecsFile(path)


def refuse_option(option: str, value: object, source: object) -> None:
    if value is not None:
        raise InputError(f"{option} does not apply to {source}, which has no columns; leave it out")
