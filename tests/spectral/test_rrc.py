import numpy as np
import pytest

from eigentrim import LabeledQueries, fit
from eigentrim.fitting import sample
from eigentrim.spectral.rrc import Margins, Residuals
from tests.support.data import embeddings, near

DOCS, K = embeddings(500, 24), 16
QUERIES = near(DOCS[:30], 0.2)
QRELS = {n: [n, 100 + n][: 1 + n % 2] for n in range(30)}


def per_pair_scores(mean, values, directions, gamma):
    """RRC as it is written down: every pair is formed, and weighted as sampling would draw it."""
    documents, first, second = (DOCS - mean) @ directions, [], []
    for query, positives in zip(QUERIES, QRELS.values(), strict=True):
        hard = [row for row in np.argsort(-DOCS @ query)[:200] if row not in positives]
        anywhere = [row for row in range(len(DOCS)) if row not in positives]
        margins, weights = [], []
        for positive in positives:
            for negatives, share in ((hard, 0.8), (anywhere, 0.2)):
                for negative in negatives:
                    margins.append(
                        (query - mean) @ directions * (documents[positive] - documents[negative])
                    )
                    weights.append(share / len(negatives))
        first.append(np.average(margins, axis=0, weights=weights))
        second.append(np.average(np.square(margins), axis=0, weights=weights))
    m = np.mean(first, axis=0)
    evidence = np.maximum(m, 0) / (np.mean(second, axis=0) - m**2)
    support = evidence > 0
    x, y = np.log(values[support]), np.log(evidence[support])
    weights = (values[support] + 1e-6) ** -gamma * np.exp(y - np.polyval(np.polyfit(x, y, 1), x))
    return directions[:, support] * np.sqrt(weights)


@pytest.mark.parametrize("prior", ["pca", "whitening", "spectemp"])
@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_it_equals_a_naive_per_pair_implementation(prior, fits_in_memory, monkeypatch):
    if not fits_in_memory:
        monkeypatch.setattr(sample, "POOL_VALUES", 24 * 100)
    ours = fit(DOCS, K, method=f"{prior}+rrc", queries=LabeledQueries(QUERIES, QRELS))
    values, directions = np.linalg.eigh(np.cov(DOCS.T))
    naive = per_pair_scores(
        DOCS.mean(axis=0), values[::-1][:K], directions[:, ::-1][:, :K], ours.gamma
    )
    assert ours.k == naive.shape[1]
    forms = [matrix @ matrix.T / np.sum(matrix**2) for matrix in (ours.matrix, naive)]
    np.testing.assert_allclose(*forms, atol=2e-3 * np.abs(forms[1]).max())


def planted(queries, boost):
    values = 1 / np.arange(1, len(boost) + 1)
    z = np.random.default_rng(0).normal(
        0.2 * boost * np.sqrt(values), np.sqrt(values), (queries, len(boost))
    )
    return Residuals.of(Margins(z, z**2), values)


def test_it_recovers_planted_weights_and_drops_harmful_directions():
    boost = np.resize([2, 0.5, 0.5, 2], 60)
    boost[30] = -1
    weights = planted(50_000, boost).weights(np.ones(60))
    assert weights[30] == 0
    np.testing.assert_allclose(np.delete(weights / boost, 30), 1, rtol=0.2)


def test_shrinking_keeps_strong_evidence_and_discards_noise():
    strong = planted(50_000, boost := np.resize([2, 0.5, 0.5, 2], 60))
    np.testing.assert_allclose(strong.shrunken_weights(np.ones(60)), boost, rtol=0.2)
    noise = planted(60, np.ones(60))
    assert np.log(noise.shrunken_weights(np.ones(60))).std() < 0.3 * noise.residual.std()
