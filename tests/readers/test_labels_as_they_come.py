import io
import unicodedata
import uuid

import numpy as np
import pandas as pd
import pytest

from eigentrim import CompressedCollection, EigentrimWarning, InputError, LabeledQueries
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import open_source
from tests.support.data import fill


def by_query(shop, names, cell=list):
    rows = [(q, text, cell(shop.good[q])) for q, text in shop.questions.items()]
    return pd.DataFrame(rows, columns=names.split())


def counted(frame, name="id"):
    return frame.set_axis(range(1, len(frame) + 1)).reset_index(names=name)


def texts_of(ids):
    return list(map(str, ids))


def pooled_lists(shop, name):
    return shop.pool(f"qid doc_ids {name}").groupby("qid").agg(list).reset_index()


def lines_of(frame, form):
    return "".join(form.format(*row) + "\n" for row in frame.values)


def phrases(start, count):
    return [f"{start}, for reason {n}" for n in range(count)]


CLEAN = {
    "row-counter.csv": lambda s: counted(s.pool("query_id sku relevance")),
    "unknown-names.csv": lambda s: counted(s.pool("anfrage artikel relevance"), "zeile"),
    "with-rank.csv": lambda s: s.pool("qid item rating").assign(
        shown_at=lambda f: f.groupby("qid").cumcount() + 1
    ),
    "ticks.csv": lambda s: s.pool("query_id doc_id relevant", ["x", "X"], [""]),
    "checks.csv": lambda s: s.pool("query_id doc_id relevant", ["✓"], ["x"]),
    "words.csv": lambda s: s.pool("query_id doc_id mood", ["Relevant"], ["not relevant"]),
    "rejected.csv": lambda s: s.pool("query_id doc_id rejected", [""], ["x"]),
    "reversed.parquet": lambda s: s.pool("query_id doc_id is_negative", [False], [True]),
    "qualified.csv": lambda s: s.pool("query_id doc_id irrelevant_label", [0], [1]),
    "dated.csv": lambda s: s.pool("qid doc on", ["2024-01-02 10:00", "2024-02-03"], [0]).query(
        "on != 0"
    ),
    "status.csv": lambda s: s.pool("query_id doc_id status", ["Accepted"], ["rejected"]),
    "ntcir.txt": lambda s: bare(s.pool("a b c", ["L1"], ["L0"])),
    "table.md": lambda s: (
        "|qid|doc|rel|\n|---|:---:|---|\n" + lines_of(s.pool("a b c"), "|{}|{}|{}|")
    ),
    "titled.csv": lambda s: (
        s.pool("qid doc_id x")
        .query("x == 1")
        .assign(
            x=lambda f: f.qid.map(s.questions), title=lambda f: "All about " + f.doc_id.astype(str)
        )
    ),
    "both-kinds.json": lambda s: {q: {"positive": s.good[q], "negative": s.bad[q]} for q in s.good},
    "wrapped.json": lambda s: {
        "version": 1,
        "data": [{"id": q, "judgments": [{"doc": d} for d in s.good[q]]} for q in s.good],
    },
    "lotte.jsonl": lambda s: by_query(s, "qid query answer_pids"),
    "bright.parquet": lambda s: by_query(s, "id query gold_ids", texts_of).assign(
        excluded_ids=[texts_of(docs) for docs in s.bad.values()], gold_ids_long=[["x"]] * 40
    ),
    "json-cells.csv": lambda s: by_query(s, "id query answer_ids"),
    "python-cells.csv": lambda s: by_query(s, "id query right", texts_of),
    "numpy-cells.tsv": lambda s: by_query(s, "id query right", np.array),
    "typed-cells.xlsx": lambda s: by_query(s, "id query docs", lambda d: "; ".join(texts_of(d))),
    "miracl.jsonl": lambda s: by_query(
        s, "query_id query positive_passages", lambda docs: [{"docid": d, "text": ""} for d in docs]
    ).assign(negative_passages=[[{"docid": docs[0]}] for docs in s.bad.values()]),
    "side-by-side.jsonl": lambda s: pooled_lists(s, "labels"),
    "bars.csv": lambda s: by_query(s, "id query relevant", lambda d: "|".join(texts_of(d))),
    "triples.csv": lambda s: pd.DataFrame(
        [(q, d, s.bad[q][0]) for q in s.good for d in s.good[q]],
        columns=["query", "positive", "negative"],
    ),
    "pairs.json": lambda s: {
        "queries": s.questions,
        "corpus": dict(zip(s.ids, s.texts, strict=True)),
        "relevant_docs": s.good,
        "mode": "text",
    },
    "esci.parquet": lambda s: counted(
        s.pool("query_id product_id esci_label", "E", "I"), "example_id"
    ).assign(query=lambda f: f.query_id.map(s.questions)),
    "labels.tsv.gz": lambda s: s.pool("query_id doc_id relevance"),
    "labels.xlsx": lambda s: s.pool("query_id doc_id relevance"),
}


@pytest.mark.parametrize("name", CLEAN)
def test_the_shape_of_the_file_does_not_matter(shop, name):
    assert shop.labels(name, CLEAN[name](shop)) == shop.qrels


def test_a_merged_cell_names_the_query_of_each_of_its_rows(shop):
    saved = io.BytesIO()
    shop.pool("query_id doc_id relevance").set_index(["query_id", "doc_id"]).to_excel(saved)
    assert shop.labels("merged.xlsx", saved.getvalue()) == shop.qrels


def run_of(shop):
    scores = shop.query_vectors @ shop.vectors.T
    hits = [
        (q, shop.ids[row], rank, round(float(scores[q - 1, row]), 4))
        for q in shop.questions
        for rank, row in enumerate(np.argsort(-scores[q - 1])[:10], 1)
    ]
    return pd.DataFrame(hits, columns=["query_id", "doc_id", "rank", "score"])


def bare(frame):
    return frame.to_csv(sep="\t", header=False, index=False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: s.pool("query_id doc_id good", "x", [""]), "--columns grade=good"),
        (lambda s: s.pool("query_id doc_id assessment", ["On topic"], ["Spam"]), "'assessment'"),
        (lambda s: s.pool("query_id doc_id take", "abc", "defg"), "--columns grade=take"),
        (lambda s: bare(run_of(s).drop(columns="score")), "column 3 looks like ranks"),
        (lambda s: bare(run_of(s).drop(columns="rank")), "column 3 looks like similarities"),
        (lambda s: pooled_lists(s, "mask"), "--columns grade=mask"),
        (lambda s: s.pool("query_id doc_id outcome_id"), "--columns grade=outcome_id"),
        (lambda s: s.pool("qid doc view", phrases("yes", 30), phrases("no", 50)), "grade=view"),
        (lambda s: s.pool("qid doc view", phrases("yes", 300), phrases("no", 300)), "grade=view"),
        (lambda s: s.pool("qid doc response", phrases("yes", 30), phrases("no", 50)), "=response"),
        (lambda s: s.pool("qid doc c", ["OK"], [f"NO_{n}" for n in range(50)]), "grade=c"),
        (
            lambda s: s.pool("qid doc_ids fits").groupby(["qid", "fits"]).agg(list).reset_index(),
            "=fits",
        ),
        (lambda s: s.pool("qid doc remark", [""], phrases("no", 90)), "grade=remark"),
        (lambda s: s.pool("qid doc r", [{"ok": 1}], [{"ok": 0}]).to_dict("records"), "grade=r"),
        (lambda s: s.pool("qid doc s", ["accepted"], ["rejected"]).assign(rel=1), "'rel', 's' may"),
        (
            lambda s: by_query(s, "qid query right").assign(
                doc_ids=[s.good[q] + s.bad[q] for q in s.good]
            ),
            "'doc_ids', 'right' may hold the documents",
        ),
        (run_of, "it is a run"),
        (lambda s: run_of(s).drop(columns="score"), "ranks of a run"),
        (lambda s: bare(CLEAN["triples.csv"](s)), "column 3 looks like ids"),
        (
            lambda s: s.pool("query_id a relevance").assign(b=lambda f: 241 - f.a[::-1] // 2),
            "'a', 'b' may hold the documents",
        ),
    ],
)
def test_what_is_in_doubt_is_refused_with_the_option_that_settles_it(shop, make, message):
    with pytest.raises(InputError, match=message):
        shop.labels("labels.csv", make(shop))


def test_the_options_settle_it(shop):
    marks, words = (
        shop.pool("q a good", "x", [""]),
        shop.pool("qid doc how", ["On topic"], ["Spam"]),
    )
    assert shop.labels("a.csv", marks, columns="query=q, doc=2, grade=good") == shop.qrels
    found = shop.labels("b.csv", words, columns={"grade": "how"}, grades="on topic=1,spam=0")
    assert found == shop.qrels
    triples = bare(CLEAN["triples.csv"](shop))
    assert shop.labels("c.tsv", triples, columns="grade=none") == shop.qrels
    with pytest.raises(InputError, match="no column 'nope'; it has 'q', 'a', 'good'"):
        shop.labels("a.csv", marks, columns="doc=nope")


@pytest.mark.parametrize(
    ("words", "gains"),
    [
        (["Exact", "Partial", "Irrelevant"], {"0": 2, "1": 1}),
        ("ESCI", {"0": 1, "1": 0.1, "2": 0.01}),
    ],
)
def test_words_have_the_documented_gains(shop, words, gains):
    labels = [{"qid": 0, "product_id": n, "label": word} for n, word in enumerate(words)]
    assert LabeledQueries(shop.vectors[:1], labels).qrels == {"0": gains}


@pytest.mark.parametrize("yes", [1, "1", True, "yes"])
def test_labels_keep_the_form_by_which_a_half_finished_migration_knows_them(shop, yes):
    queries = LabeledQueries(shop.vectors[:2], [(1, 9, yes), (0, 7, yes), (0, 10, yes)])
    found = bound(queries, open_source(shop.vectors)).qrels
    assert repr(found) == "{'0': {'10': 1.0, '7': 1.0}, '1': {'9': 1.0}}"


def test_quepid_names_queries_by_their_text_and_leaves_rows_unrated(shop):
    frame = shop.pool("query docid rating", ["1"], ["0", ""])
    frame["query"], texts = frame["query"].map(shop.questions), list(shop.questions.values())
    expected = {shop.questions[int(q)]: grades for q, grades in shop.qrels.items()}
    with pytest.warns(EigentrimWarning, match=f"the {sum(frame.rating == '')} unrated rows of 240"):
        assert shop.labels("basic.csv", frame, ids=texts) == expected
    ratings = {"queries": [{"query": text, "ratings": grades} for text, grades in expected.items()]}
    assert shop.labels("ratings.json", ratings, ids=texts) == expected
    embedded = LabeledQueries.from_texts(shop.questions, lambda _: shop.query_vectors, ratings)
    assert embedded.qrels == shop.qrels


def test_a_column_is_chosen_by_the_collection_and_the_choice_is_said(shop, caplog):
    frame = shop.pool("query_id chunk_id relevance").assign(
        doc_id=lambda f: "p" + f.chunk_id.astype(str)
    )
    with caplog.at_level("INFO", "eigentrim.readers"):
        assert shop.labels("labels.csv", frame) == shop.qrels
    assert caplog.messages[-1].endswith("documents from 'chunk_id', grades from 'relevance'")
    unbound = LabeledQueries(shop.query_vectors, frame, shop.questions)
    assert unbound.qrels["1"].keys() == {f"p{d}" for d in shop.good[1]}


def test_accents_match_in_either_spelling(shop):
    names = [f"café {n}" for n in range(240)]
    text = unicodedata.normalize("NFD", "qid,docid\nné,café 3\n")
    found = shop.labels("a.csv", text, open_source(shop.vectors, ids=names), ["né", *range(39)])
    assert found == {"né": {"café 3": 1}}


def test_labels_may_name_a_payload_field(shop, qdrant, tmp_path):
    points = [str(uuid.UUID(int=n + 1)) for n in range(240)]
    payloads = [{"item": {"sku": sku}} for sku in shop.ids]
    fill(qdrant.client, qdrant.name("docs"), shop.vectors, payloads, points)
    plain, named = (
        LabeledQueries(shop.query_vectors, shop.good, shop.questions, doc_field=field)
        for field in (None, "item.sku")
    )
    found = bound(named, open_source(qdrant.at("docs"))).qrels
    assert found["1"] == {points[0]: 1, points[40]: 1}
    for target in (qdrant.at("small"), f"faiss:{tmp_path / 'small'}"):
        with CompressedCollection.migrate(qdrant.at("docs"), target, k=16) as docs:
            assert docs.evaluate(named).metrics["mrr@10"].compressed > 0.9
            for source in (None, qdrant.at("docs")):
                with pytest.raises(InputError, match=r"give --doc-field item\.sku"):
                    docs.evaluate(plain, source)


def test_numbers_that_match_ids_by_chance_do_not_hide_a_payload_field(shop):
    path = shop.save("points.parquet", shop.points.assign(id=range(240), sku=shop.ids))
    labels = shop.pool("query_id sku relevance")
    with pytest.raises(InputError, match="give --doc-field sku"):
        shop.labels("a.csv", labels, open_source(path))
    assert shop.labels("a.csv", labels, open_source(path), doc_field="sku")["1"] == {
        "0": 1,
        "40": 1,
    }
    with pytest.raises(InputError, match="no point has the payload field 'ksu'"):
        shop.labels("a.csv", labels, open_source(path), doc_field="ksu")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
def test_a_number_with_thousands_of_digits_is_no_crash(shop, name):
    huge = "9" * 5000
    text = {
        "a.json": f'{{"1": {{"2": {huge}}}}}',
        "a.jsonl": f'{{"qid": 1, "docid": 2}}\n{{"qid": 1, "docid": {huge}}}\n',
        "a.csv": f"qid,docid,rel\n1,2,{huge}\n",
    }
    with pytest.raises(InputError, match=name):
        shop.labels(name, text[name])
