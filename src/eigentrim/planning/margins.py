"""RRC's per-query margins, with positives and hard negatives from the whole collection."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from eigentrim.arrays import Floats
from eigentrim.ids import PointId
from eigentrim.planning.workload import Workload
from eigentrim.spectral.rrc import HARD_DEPTH, HARD_SHARE, Margins


def margins_of(workload: Workload, k: int) -> Margins:
    """Margins along the first k principal directions."""
    spectrum, count = workload.survey.spectrum, workload.survey.source.count
    basis, mean = spectrum.directions[:, :k].astype(np.float32), spectrum.mean.astype(np.float32)

    def averages(groups: Sequence[Sequence[PointId]]) -> Floats:
        """(2, queries, k): the mean and the mean square of each query's documents."""
        columns: dict[PointId, int] = {}
        cells = [columns.setdefault(i, len(columns)) for group in groups for i in group]
        sizes = np.array([len(group) for group in groups])
        weights = np.repeat(1 / np.maximum(sizes, 1), sizes).astype(np.float32)
        ends = np.concatenate([[0], np.cumsum(sizes)])
        shares = sparse.csr_array((weights, cells, ends), (len(groups), len(columns))).tocsc()
        sums = np.zeros((2, len(groups), k), np.float32)
        for ids, vectors in workload.fetch(list(columns)):
            part, z = shares[:, [columns[i] for i in ids]].tocsr(), vectors @ basis - mean @ basis
            sums[0] += part @ z
            sums[1] += part @ z**2
        return sums

    table = workload.positives
    relevant = [
        [workload.ids[r] for r in rows] for rows in np.split(table.indices, table.indptr[1:-1])
    ]
    hard = [
        [point_id for point_id in top[:HARD_DEPTH] if point_id not in wanted]
        for top, wanted in zip(workload.originals, map(set, relevant), strict=True)
    ]
    positive = averages(relevant)

    # Over the whole collection the coordinates have mean 0 and mean square λ.
    known = np.diff(table.indptr)[:, None]
    everything = count * np.stack([np.zeros(k), spectrum.values[:k]])[:, None]
    uniform = (everything - known * positive) / np.maximum(count - known, 1)
    share = np.where([[len(ids) > 0] for ids in hard], HARD_SHARE, 0)
    negative = share * averages(hard) + (1 - share) * uniform
    queries = (workload.queries - mean) @ basis
    return Margins.of(queries, (positive[0], positive[1]), (negative[0], negative[1]))
