import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigentrim import InputError, Transform, fit
from tests.support.data import embeddings, near

DOCS = embeddings(400, 16)
TRANSFORM = fit(DOCS, 6, queries=near(DOCS) + 0.1)
TEXT = TRANSFORM.to_json().encode()
LONG = DOCS * np.linspace(1, 9, 400, dtype=np.float32)[:, None]
KINDS = {
    "spectemp": (DOCS, {}),
    "svd": (DOCS, {"method": "svd"}),
    "unit euclid": (DOCS, {"metric": "euclid"}),
    "dot": (LONG, {"metric": "dot"}),
    "euclid": (LONG + 50, {"metric": "euclid"}),
}


def test_saving_and_loading_is_exact(tmp_path):
    TRANSFORM.save(tmp_path / "t")
    loaded = Transform.load(tmp_path / "t")
    assert loaded.to_json() == TRANSFORM.to_json()
    np.testing.assert_array_equal(loaded.queries(DOCS), TRANSFORM.queries(DOCS))


@given(st.integers(0, len(TEXT) - 1), st.binary(max_size=3), st.booleans())
def test_damage_is_refused_or_harmless(at, junk, cut):
    damaged = TEXT[:at] + junk + (b"" if cut else TEXT[at + 1 :])
    with contextlib.suppress(InputError):
        assert Transform.from_json(damaged).to_json().encode() == TEXT


@given(
    st.recursive(
        st.none() | st.integers() | st.text(),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["format", "checksum"]), inner)
        ),
    )
)
def test_other_json_is_refused(value):
    with pytest.raises(InputError):
        Transform.from_json(json.dumps(value))


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match="upgrade eigentrim"):
        Transform.from_json(TEXT.replace(b'"format": 1', b'"format": 2'))


def test_it_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        TRANSFORM.matrix[0, 0] = 1


@pytest.mark.parametrize("kind", KINDS)
def test_stand_ins_map_back_and_are_known_again(kind):
    vectors, options = KINDS[kind]
    transform = fit(vectors, 6, **options)
    stored = transform.documents(vectors)
    restored = transform.restore(stored)
    np.testing.assert_allclose(transform.documents(restored), stored, atol=2e-4)
    assert transform.is_restored(restored).all()
    assert not transform.is_restored(vectors).any()


@pytest.mark.parametrize("kind", KINDS)
def test_thresholds_invert_scores(kind):
    vectors, options = KINDS[kind]
    scale = fit(vectors, 6, **options).project(vectors[:1] * 1.01)[1]
    native = np.linspace(0.3, 0.97, 20)
    assert (np.diff(scale.to_original(native)) > 0).all()
    np.testing.assert_allclose(
        scale.to_native(scale.to_original(native)).ravel(), native, atol=1e-5
    )


@pytest.mark.parametrize("kind", [*KINDS, "two centres"])
def test_one_query_is_treated_as_a_row_of_a_matrix_is(kind):
    vectors, options = KINDS.get(kind, (DOCS, {"queries": near(DOCS) + 0.1}))
    transform, native = fit(vectors, 6, **options), np.linspace(-0.5, 1, 31)
    stand_in = transform.restore(transform.documents(vectors[:1]))[0]
    rows = np.stack([3 * vectors[1], 1e-12 * vectors[2], 0 * vectors[3], stand_in])
    projected, scale = transform.project(rows)
    expected = np.broadcast_to(scale.to_original(native), (len(rows), len(native)))
    for row, direction, scores in zip(rows, projected, expected, strict=True):
        one, one_scale = transform.project(row.tolist())
        np.testing.assert_allclose(one, direction, atol=1e-4)
        mapped = list(map(one_scale.one_to_original, native.tolist()))
        if np.abs(row).max() > 1e-9:  # else it could not have got these scores
            np.testing.assert_allclose(mapped, scores, atol=1e-3)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30, 1e300])
def test_one_query_that_is_not_finite_is_refused(bad, recwarn):
    with pytest.raises(InputError, match="NaN, infinity"):
        TRANSFORM.queries([bad, *DOCS[0, 1:].tolist()])
    assert not recwarn


def test_with_no_queries_to_fit_on_thresholds_hold_and_equal_vectors_score_one():
    documents = embeddings(3000, 96)
    transform, queries = fit(documents, 32), near(embeddings(300, 96, seed=5), 0.04)
    original, (projected, scale) = queries @ documents.T, transform.project(queries)
    native = projected @ transform.documents(documents).T
    for bar in np.quantile(original, [0.99, 0.997]):
        passing = (native >= scale.to_native(bar)).sum()
        assert passing == pytest.approx((original >= bar).sum(), rel=0.2)
    assert transform.project(documents[0])[1].one_to_original(1.0) == pytest.approx(1, abs=1e-4)


def test_a_vector_with_length_is_refused_by_a_transform_that_would_lose_it():
    with pytest.raises(InputError, match="id 'x' has length 3"):
        fit(DOCS, 6, metric="dot").documents(3 * DOCS[:1], ["x"])
    with pytest.raises(InputError, match="different lengths"):
        fit(LONG, 6, metric="dot", method="spectemp")
