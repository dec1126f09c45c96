import numpy as np
import pytest

from eigentrim import Transform, fit
from eigentrim.demo import load_sample


def test_without_queries_a_threshold_passes_about_as_many_hits():
    sample = load_sample()
    documents, queries = sample.documents.astype(np.float32), sample.train.vectors
    transform = Transform.from_json(fit(documents, 96).to_json())
    original, (projected, scale) = queries @ documents.T, transform.project(queries)
    native, ranked = projected @ transform.documents(documents).T, np.sort(original.ravel())
    for hits in (0.2, 1, 10, 100):
        bar = ranked[-int(hits * len(queries))]
        passing = (native >= scale.to_native(bar)).sum() / (original >= bar).sum()
        assert passing == pytest.approx(1, abs=0.2)
