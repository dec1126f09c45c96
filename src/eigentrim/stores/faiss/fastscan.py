"""FastScan indexes, whose codes lie packed in blocks, and the care that they need."""

from typing import Any

import faiss

_BLOCK = 32


def empty_like(trained: Any, coarse: Any = None) -> Any:
    """A FastScan index with an IVF-PQ index's quantisers. Without `coarse`, it borrows one."""
    shape = (trained.d, trained.nlist, trained.pq.M, 4, trained.metric_type)
    index = faiss.IndexIVFPQFastScan(coarse or trained.quantizer, *shape)
    faiss.copy_array_to_vector(faiss.vector_to_array(trained.pq.centroids), index.pq.centroids)
    index.by_residual, index.is_trained, index.nprobe = trained.by_residual, True, trained.nprobe
    return decodable(index)


def decodable(index: Any) -> Any:
    """FAISS leaves this pointer unset when it reads a FastScan index, and decoding would crash."""
    if isinstance(index, faiss.IndexIVFFastScan) and index.fine_quantizer is None:
        names = ("pq", "aq", "rabitq", "sq")
        index.fine_quantizer = next(getattr(index, name) for name in names if hasattr(index, name))
    return index


def misdecodes(index: Any) -> bool:
    """FAISS reads these back without an error, but wrongly past their first block."""
    rabitq = isinstance(index, faiss.IndexIVFRaBitQFastScan)
    return rabitq or getattr(index, "bbs", _BLOCK) != _BLOCK
