import numpy as np
import pytest

from eigentrim import Transform, fit
from tests.support.data import embeddings, near


@pytest.mark.parametrize("noise", [0.07, 0.1])
def test_without_queries_a_threshold_holds_for_ones_that_stray_from_the_documents(noise):
    documents, queries = embeddings(3000, 96), near(embeddings(500, 96, seed=5), noise)
    transform = Transform.from_json(fit(documents, 32).to_json())
    original, (projected, scale) = queries @ documents.T, transform.project(queries)
    native, ranked = projected @ transform.documents(documents).T, np.sort(original.ravel())
    for hits in (1, 10, 100):
        bar = ranked[-hits * len(queries)]
        passing = (native >= scale.to_native(bar)).sum() / (original >= bar).sum()
        assert passing == pytest.approx(1, abs=0.2)
