import numpy as np
import pytest

from eigentrim import InputError, fit
from eigentrim.spectral.moments import Moments
from eigentrim.spectral.spectemp import Tempering
from eigentrim.spectral.spectrum import Spectrum
from tests.support.data import embeddings, unit

DOCS = embeddings(2000)


def test_streamed_and_merged_moments_equal_the_batch_ones_despite_a_large_offset():
    rows = (np.sort(DOCS, axis=0) + 100).astype(np.float32)
    first, second = Moments(48), Moments(48)
    for at in range(0, 1200, 300):
        first.add(rows[at : at + 300])
    second.add(rows[1200:])
    first.merge(second)
    np.testing.assert_allclose(first.mean, rows.mean(axis=0, dtype=float), atol=1e-6)
    np.testing.assert_allclose(first.covariance, np.cov(rows.T.astype(float)), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "gamma"),
    [({"method": "pca"}, 0), ({"method": "whitening"}, 1), ({"gamma": 0.3}, 0.3)],
)
def test_the_spectral_family_is_the_formula(options, gamma):
    values, directions = np.linalg.eigh(np.cov(DOCS.T))
    expected = unit(
        (DOCS - DOCS.mean(axis=0)) @ directions[:, -12:] * (values[-12:] + 1e-6) ** (-gamma / 2)
    )
    ours = fit(DOCS, 12, **options).documents(DOCS[:50])
    np.testing.assert_allclose(ours @ ours.T, expected[:50] @ expected[:50].T, atol=2e-3)


def test_gamma_is_the_signal_to_noise_ratio_at_k_over_that_at_the_knee():
    values = np.array([41, 31, 21, 11, *np.linspace(10, 2, 32), 1, 1, 1, 1])
    tempering = Tempering.of(Spectrum(np.zeros(40), values, np.eye(40), 40), 0.1)
    assert tempering.knee == 4
    assert [tempering.gamma(k) for k in (2, 5, 36, 40)] == pytest.approx([1, 0.9, 0.1, 0.1])


def test_results_do_not_depend_on_scale():
    small, large = (fit(DOCS * scale, 16) for scale in (1e-4, 1e4))
    assert small.gamma == pytest.approx(large.gamma, abs=1e-4)
    np.testing.assert_allclose(small.documents(DOCS[:9]), large.documents(DOCS[:9]), atol=2e-3)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_rank_deficient_encoder_is_fitted_as_its_span_would_be(dtype):
    into = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 48)))[0].T
    padded = (DOCS @ into).astype(dtype)
    assert fit(padded, 16).gamma == pytest.approx(fit(DOCS, 16).gamma, abs=2e-3)
    with pytest.raises(InputError, match="at most 48"):
        fit(padded, 49)


def test_fewer_vectors_than_dimensions():
    assert np.isfinite(fit(DOCS[:10], 9).documents(DOCS)).all()
    for vectors, message in (
        (DOCS[:10], "at most 9"),
        (DOCS[[0] * 50], "rank 0"),
        (DOCS[:1], "too few"),
    ):
        with pytest.raises(InputError, match=message):
            fit(vectors, 10)


def test_truncations_keep_coordinates():
    np.testing.assert_allclose(
        fit(DOCS, 5, method="prefix").documents(DOCS), unit(DOCS[:, :5]), atol=1e-6
    )
    one, other = (fit(DOCS, 5, method="random", seed=seed).matrix for seed in (0, 1))
    assert one.sum(axis=0).tolist() == [1] * 5
    assert not np.array_equal(one, other)
