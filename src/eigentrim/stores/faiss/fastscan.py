"""FastScan indexes, whose codes lie packed in blocks, and the care that they need."""

from typing import Any

import faiss
import numpy as np

_BLOCK = 32


def from_product(trained: Any) -> Any:
    """An IVF-PQ index's quantisers, with the codes packed for SIMD look-ups."""
    shape = (trained.d, trained.nlist, trained.pq.M, 4, trained.metric_type)
    index = faiss.IndexIVFPQFastScan(faiss.clone_index(trained.quantizer), *shape)
    faiss.copy_array_to_vector(faiss.vector_to_array(trained.pq.centroids), index.pq.centroids)
    index.by_residual, index.is_trained, index.nprobe = False, True, trained.nprobe
    return index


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


def remove(index: Any, labels: Any) -> None:
    """FAISS leaves old codes in the slots that it frees, and ORs the next ones into them."""
    lists = faiss.downcast_InvertedLists(index.invlists)
    before = [lists.list_size(at) for at in range(lists.nlist)]
    index.remove_ids(labels)
    blank = np.zeros(lists.packer.code_size, np.uint8)
    for at, old_size in enumerate(before):
        size = lists.list_size(at)
        for slot in range(size, min(old_size, size + -size % _BLOCK)):
            lists.packer.pack_1_c(faiss.swig_ptr(blank), slot, lists.get_codes(at))
