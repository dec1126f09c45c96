import contextlib
import json
from dataclasses import replace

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
        Transform.from_json(TEXT.replace(b'"format": 1', b'"format": 3'))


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


def with_own_query_side(transform):
    rng, (matrix, bias) = np.random.default_rng(0), transform.query_map
    matrix = 3 * (matrix + 0.2 * rng.standard_normal(matrix.shape))
    return transform.with_query_map(matrix, 3 * bias + 0.1), matrix, 3 * bias + 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_a_query_matrix_changes_queries_alone(kind):
    vectors, options = KINDS[kind]
    plain = fit(vectors, 6, **options)
    made, matrix, bias = with_own_query_side(plain)
    transform = Transform.from_json(replace(made, revision=4).to_json())
    assert (transform.fingerprint, transform.revision) == (plain.fingerprint, 4)
    stored = transform.documents(vectors)
    np.testing.assert_array_equal(stored, plain.documents(vectors))

    expected = vectors[:3] @ matrix + bias
    if transform.normalise:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    rows = np.vstack([vectors[:3], transform.restore(stored[3:4])])
    (projected, scale), native = transform.project(rows), np.linspace(0.1, 0.9, 5)
    tolerance = 2e-3 * np.abs(expected).max()
    np.testing.assert_allclose(projected, np.vstack([expected, stored[3]]), atol=tolerance)
    mapped = np.broadcast_to(scale.to_original(native), (4, 5))
    for row, direction, scores in zip(rows, projected, mapped, strict=True):
        one, one_scale = transform.project(row)
        np.testing.assert_allclose(one, direction, atol=tolerance)
        np.testing.assert_allclose(one_scale.to_original(native), scores, rtol=1e-3, atol=1e-4)


def test_rotating_keeps_the_scores_of_a_query_matrix():
    transform = with_own_query_side(TRANSFORM)[0]
    turned = transform.rotated(np.linalg.qr(DOCS[:6, :6])[0])
    before, after = (t.queries(DOCS[:9]) @ t.documents(DOCS).T for t in (transform, turned))
    np.testing.assert_allclose(after, before, atol=3e-3)


def test_only_what_a_reader_of_format_1_would_misuse_is_format_2():
    transforms = TRANSFORM, with_own_query_side(TRANSFORM)[0], fit(DOCS, 6)
    assert [json.loads(transform.to_json())["format"] for transform in transforms] == [1, 2, 2]
