import csv
import io

import numpy as np
import pytest
from scipy.stats import ttest_rel

from eigentrim import InputError, LabeledQueries, fit, sweep
from eigentrim.fitting import fit as fitting
from eigentrim.planning.sweep_methods import Method
from tests.support.data import embeddings, labelled, near, unit

DOCS = embeddings(400, 24)
TEST, TRAIN = labelled(DOCS, 80, 0.15), labelled(DOCS, 100, 0.15, first=200)


def ndcg(queries, documents):
    scores = queries @ documents.T
    ranks = (scores > np.diag(scores)[:, None]).sum(axis=1)
    return np.where(ranks < 10, 1 / np.log2(ranks + 2), 0)


def by_hand(k, **options):
    transform = fit(DOCS, k, **options)
    return ndcg(transform.queries(TEST.vectors), transform.documents(DOCS))


@pytest.mark.parametrize("held", [400, 100], ids=["in memory", "streamed"])
def test_cells_are_what_fit_and_a_paired_test_give(monkeypatch, held):
    monkeypatch.setattr(fitting, "pool_rows", lambda _: held)
    methods = ["pca", "random", "gamma=0.5", "oracle"]
    found = sweep(DOCS, [6, 12], queries=TEST, method=methods, against="whitening", seed=[1, 2])
    pca, whitening, whole = (
        by_hand(6, method="pca"),
        by_hand(6, method="whitening"),
        ndcg(TEST.vectors, DOCS),
    )
    cell = found.cell("pca", 6)
    assert (cell.score, found.uncompressed) == pytest.approx((pca.mean(), whole.mean()))
    assert cell.p_against == pytest.approx(ttest_rel(pca, whitening).pvalue)
    assert cell.p_uncompressed == pytest.approx(ttest_rel(pca, whole).pvalue)
    drawn = [by_hand(12, method="random", seed=seed).mean() for seed in (1, 2)]
    assert found.cell("random", 12).by_seed == pytest.approx(drawn)
    assert found.cell("gamma=0.5", 6).score == pytest.approx(by_hand(6, gamma=0.5).mean())
    best = found.cell("oracle", 6)
    assert best.score == pytest.approx(by_hand(6, gamma=best.gamma).mean())
    assert best.score >= max(pca.mean(), whitening.mean())


def test_no_method_is_scored_on_what_it_learned_from(monkeypatch):
    learned, real = [], Method.fit

    def watched(self, request, fitter):
        learned.extend([set(fitter.workload.names)] if self.learns else [])
        return real(self, request, fitter)

    monkeypatch.setattr(Method, "fit", watched)
    crossed = sweep(DOCS, 12, queries=TEST, method="pca+rrc", seed=0)
    assert sorted(q for names in learned for q in set(TEST.ids) - names) == sorted(TEST.ids)
    learned.clear()
    apart = sweep(DOCS, 12, queries=TEST, train=TRAIN, method=["pca+rrc", "rrc-direct", "auto"])
    assert [(len(names), names <= set(TRAIN.ids)) for names in learned] == [(80, True)] * 9
    assert crossed.cells[0].score == pytest.approx(apart.cells[0].score, abs=0.1)


def test_k_may_be_d_where_a_few_directions_are_null():
    documents = unit(DOCS - DOCS.mean(axis=1, keepdims=True))  # as a layer norm leaves them
    found = sweep(documents, 24, queries=labelled(documents, 80, 0.1))
    assert [found.cell(name, 24).stored for name in ("prefix", "pca", "whitening")] == [24, 23, 23]
    assert found.cell("prefix", 24).kept == pytest.approx(1)
    assert all(cell.kept > 0.5 for cell in found.cells)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "pcaa"}, "no method 'pcaa'"),
        ({"method": "gamma=much"}, "gamma is 'much'"),
        ({"k": [8, 25]}, "only 24 dimensions"),
        ({"k": []}, "at least one --k"),
        ({"measure": "map"}, "no measure 'map'"),
        ({"queries": near(DOCS[:50]), "method": "rrc-direct"}, "learns from labels"),
        ({"queries": near(DOCS[:5])}, "20 different queries"),
        ({"train": LabeledQueries(DOCS[:30, :9])}, "9 dimensions"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        sweep(DOCS, **{"k": 8, "queries": TEST, **options})


def test_the_table_json_and_csv_agree(cli, tmp_path):
    np.save("docs.npy", DOCS)
    np.save("queries.npy", TEST.vectors)
    (tmp_path / "qrels.tsv").write_text("".join(f"{n}\t{n}\t1\n" for n in range(80)))
    words = ["sweep", "docs.npy", "--k", 8, "--k", 16, "--queries", "queries.npy"]
    assert cli(*words, "--json").json["measure"] == "agreement"
    words += ["--qrels", "qrels.tsv"]
    cells, table = cli(*words, "--json").json["cells"], cli(*words).out
    rows = list(csv.DictReader(io.StringIO(cli(*words, "--csv").out)))
    assert [float(row["score"]) for row in rows] == [cell["score"] for cell in cells]
    assert len(cells) == 12
    assert all(f"{100 * cell['score']:.2f}" in table for cell in cells)
