"""RRC's per-query margins, with positives and hard negatives from the whole collection."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats
from eigentrim.fitting.workload import Workload
from eigentrim.ids import PointId, key_of
from eigentrim.spectral.rrc import HARD_DEPTH, HARD_SHARE, Margins


def margins_of(workload: Workload, k: int) -> Margins:
    """Margins along the first k principal directions."""
    spectrum, count = workload.sample.spectrum, workload.sample.source.count
    basis, mean = spectrum.directions[:, :k].astype(np.float32), spectrum.mean.astype(np.float32)

    def averages(members: sparse.csr_array, ids: Sequence[PointId]) -> Floats:
        """(2, queries, k): the mean and the mean square of each query's documents."""
        by_document, sums = members.tocsc(), np.zeros((members.shape[0], 2 * k), np.float32)
        columns = {ids[column]: column for column in np.unique(members.indices).tolist()}
        for found, vectors in workload.fetch(list(columns)):
            z = vectors @ basis - mean @ basis
            sums += by_document[:, [columns[i] for i in found]] @ np.hstack([z, z**2])
        return np.stack(np.hsplit(sums / np.maximum(np.diff(members.indptr), 1)[:, None], 2))

    table = workload.positives.astype(bool).astype(np.float32)
    positive = averages(table, workload.ids)

    ranked = workload.ranked
    asker = np.broadcast_to(np.arange(len(ranked))[:, None], ranked.shape)
    rows = np.array([workload.row_of.get(key_of(i), -1) for i in workload.ranked_ids])[ranked]
    relevant = (rows >= 0) & (table[asker.ravel(), rows.ravel()].reshape(rows.shape) > 0)
    hard = (ranked >= 0) & (np.cumsum(ranked >= 0, axis=1) <= HARD_DEPTH) & ~relevant
    cells = (np.ones(hard.sum(), np.float32), (asker[hard], ranked[hard]))
    negatives = sparse.csr_array(cells, (len(ranked), len(workload.ranked_ids)))

    # Over the whole collection the coordinates have mean 0 and mean square λ.
    known = np.diff(table.indptr)[:, None]
    everything = count * np.stack([np.zeros(k), spectrum.values[:k]])[:, None]
    uniform = (everything - known * positive) / np.maximum(count - known, 1)
    share = np.where(hard.any(axis=1, keepdims=True), HARD_SHARE, 0)
    negative = share * averages(negatives, workload.ranked_ids) + (1 - share) * uniform
    queries = (workload.queries - mean) @ basis
    return Margins.of(queries, (positive[0], positive[1]), (negative[0], negative[1]))
