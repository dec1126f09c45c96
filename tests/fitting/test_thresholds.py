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


def test_a_tilted_map_is_one_map_for_a_query_alone_in_a_batch_and_backwards():
    mixed = np.vstack([embeddings(800), embeddings(800, encoder=1)])
    transform, queries = fit(mixed, 12), near(mixed[::200], 0.05)
    native, scale = np.linspace(-0.2, 1, 13)[None], transform.project(queries)[1]
    original = scale.to_original(native)
    assert np.ptp(scale.bend) > 0
    assert scale.to_native(original) == pytest.approx(np.tile(native, (8, 1)), abs=1e-4)
    for query, expected in zip(queries, original, strict=True):
        alone = map(transform.project(query)[1].one_to_original, native[0].tolist())
        assert list(alone) == pytest.approx(expected, abs=1e-4)
