import pandas as pd
import pytest

from eigentrim import InputError, LabeledQueries
from eigentrim.recording import Asked, Recorder
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import open_source


def asked(shop, names="query_id query"):
    return pd.DataFrame(shop.questions.items(), columns=names.split())


def lines(form, pairs):
    return "".join(form.format(*pair) + "\n" for pair in pairs)


def texts(path, qrels=None, **labelling):
    return LabeledQueries.from_files(
        path, qrels, embed=lambda given: [[1, 0]] * len(given), **labelling
    ).texts


TEXTS = {
    "with-passage.jsonl": lambda s: asked(s).assign(doc_id=s.ids[:40], text=s.texts[:40]),
    "judged-twice.csv": lambda s: pd.concat([asked(s).assign(doc_id=n) for n in (1, 2)]),
    "topic.jsonl": lambda s: asked(s, "topic query"),
    "query-is-id.csv": lambda s: asked(s, "query text"),
    "with-answer.csv": lambda s: asked(s, "id prompt").assign(answer=s.texts[:40]),
    "title.tsv": lambda s: asked(s, "qid title"),
    "german.csv": lambda s: asked(s, "anfrage_nr wortlaut"),
    "trec.txt": lambda s: lines(
        "<top>\n<num> Number: {:03}\n<title> {}\n\n<desc> Description:\nMore.\n</top>\n",
        s.questions.items(),
    ),
    "topics.xml": lambda s: (
        "<topics>" + lines('<topic number="{}"><query>{}</query></topic>', s.questions.items())
    ),
    "colons.txt": lambda s: lines("{}:{}", s.questions.items()),
    "texts.tsv.gz": lambda s: lines("{}\t{}", s.questions.items()),
    "texts.parquet": lambda s: asked(s, "_id text"),
    "texts.xlsx": asked,
    "keyed.json": lambda s: {q: {"Query": text, "Shop": "a"} for q, text in s.questions.items()},
    "pairs.json": lambda s: {"queries": s.questions, "corpus": {}, "relevant_docs": s.good},
}


@pytest.mark.parametrize("name", TEXTS)
def test_query_texts(shop, name):
    expected = {str(query): text for query, text in shop.questions.items()}
    assert texts(shop.save(name, TEXTS[name](shop))) == expected


def test_texts_without_ids_of_their_own_are_numbered(shop):
    expected = {str(row): text for row, text in enumerate(shop.questions.values())}
    assert texts(shop.save("a.csv", asked(shop, "doc_id question"))) == expected
    assert texts(shop.save("b.csv", asked(shop)[["query"]])) == expected


def test_the_labels_show_which_column_names_the_queries(shop):
    path = shop.save("a.csv", asked(shop, "ticket query").assign(id=range(500, 540)))
    assert list(texts(path, shop.good)) == list(map(str, shop.questions))
    assert next(iter(texts(path, columns="id=ticket"))) == "1"


def test_labels_never_meet_row_numbers_while_a_column_has_their_ids(shop):
    found = texts(shop.save("a.csv", asked(shop, "ticket query")), shop.good)
    assert found["1"] == shop.questions[1]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.tsv", lambda s: lines("{}\t{}\ten", s.questions.items()), "line 1: expected an id and"),
        ("a.csv", lambda s: asked(s, "id utterance").assign(text=s.texts[:40]), "'utterance' may"),
        ("a.txt", lambda s: asked(s, "id utterance")[["utterance"]], "line 1: is this a header"),
        ("a.yaml", lambda s: lines("- id: {}\n  query: {}", s.questions.items()), "a YAML file"),
    ],
)
def test_texts_in_doubt_are_refused(shop, name, make, message):
    with pytest.raises(InputError, match=message):
        texts(shop.save(name, make(shop)))


def listed(shop, name):
    return pd.DataFrame({name: shop.ids, "text": shop.texts})


IDS = {
    "chunks.jsonl": lambda s: listed(s, "chunk_id"),
    "records.jsonl.gz": lambda s: listed(s, "id"),
    "list.json": lambda s: s.ids,
    "indented.json": lambda s: "[\n" + ",\n".join(f'  "{i}"' for i in s.ids) + "\n]",
    "by-row.json": lambda s: dict(reversed(list(enumerate(s.ids)))),
    "rows-by-id.json": lambda s: {
        i: row for row, i in sorted(enumerate(s.ids), key=lambda p: p[1])
    },
    "products.csv": lambda s: listed(s, "product_id"),
    "german.csv": lambda s: listed(s, "artikel"),
    "metadata.parquet": lambda s: listed(s, "id"),
    "ids.xlsx": lambda s: listed(s, "code")[["code"]],
}


@pytest.mark.parametrize("name", IDS)
def test_id_files(shop, name):
    assert shop.read(shop.vectors, ids=shop.save(name, IDS[name](shop)))[0] == shop.ids


@pytest.mark.parametrize(
    ("name", "form"), [("a.csv", "{},{}"), ("a.txt", "{},{}"), ("a.tsv", "{}\treturn {};")]
)
def test_a_whole_row_never_becomes_an_id(shop, name, form):
    path = shop.save(name, lines(form, zip(shop.ids, shop.texts, strict=True)))
    with pytest.raises(InputError, match="line 1: "):
        shop.read(shop.vectors, ids=path)


def test_ids_that_were_sorted_away_from_their_vectors_are_refused(shop):
    frame = listed(shop, "doc_id").assign(faiss_id=range(240))
    assert shop.read(shop.vectors, ids=shop.save("a.csv", frame))[0] == shop.ids
    with pytest.raises(InputError, match="'faiss_id' gives another"):
        shop.read(shop.vectors, ids=shop.save("a.csv", frame.sort_values("doc_id")))


def test_a_recording_gives_the_queries_of_the_collections_vector(shop, tmp_path):
    recorder = Recorder(tmp_path)
    for name, row in (("", 0), ("image", 1), ("image", 2)):
        recorder.offer("docs", name, lambda row=row: (shop.vectors[row], Asked(limit=row + 3)))
    recorder.close()
    source = open_source(shop.vectors)
    source.vector = "image"
    queries = bound(LabeledQueries.from_files(tmp_path / "docs"), source)
    assert sorted(request.limit for request in queries.requests) == [4, 5]
    assert queries.take([1]).requests == queries.requests[1:]
    with pytest.raises(InputError, match="holds recordings of 'docs'"):
        LabeledQueries.from_files(tmp_path)
