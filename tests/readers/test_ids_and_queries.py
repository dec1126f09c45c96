import json
import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigentrim import EigentrimWarning, InputError, LabeledQueries, fit
from eigentrim.readers.id_file import read_ids
from tests.support import texts
from tests.support.data import embeddings, near

IDS = ["007", "7", "a b, c"]
DOCS = embeddings(300)


@pytest.mark.parametrize(
    "text",
    [
        "007\n7\na b, c",
        "\ufeff007\r\n 7 \r\n\r\na b, c\r\n\r\n",
        '"007"\n"7"\n"a b, c"\n',
        pd.DataFrame({"Doc ID": IDS}).to_csv(index=False),
        pd.DataFrame({"title": "x", "id": IDS}).to_csv(sep=";"),
        pd.Series(IDS).to_csv(),
        pd.Series(IDS).to_csv(index=False),
        pd.Series(IDS).to_csv(header=False),
        'id,\n007,\n7,\n"a b, c",\n',
        "007;\n7;\na b, c;\n",
        "Our ids\n\nid\n007\n7\na b, c\n",
    ],
)
def test_id_files_as_people_save_them(tmp_path, text):
    (tmp_path / "ids").write_bytes(text.encode())
    assert read_ids(tmp_path / "ids", 3) == IDS


def test_ids_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "ids.txt", [5, 123_456_789_012])
    np.save(tmp_path / "ids.npy", np.array([5, 2**64 - 1], np.uint64))
    assert read_ids(tmp_path / "ids.txt", 2) == ["5", "123456789012"]
    assert read_ids(tmp_path / "ids.npy", 2) == ["5", str(2**64 - 1)]
    np.save(tmp_path / "ids.npy", np.array(["a", 1], object))
    with pytest.raises(InputError, match="pickled"):
        read_ids(tmp_path / "ids.npy", 2)


def test_queries_take_the_query_column_of_a_table(tmp_path):
    np.save(tmp_path / "q.npy", DOCS[:2])
    (tmp_path / "ids.csv").write_text("query_id,doc_id\nq1,d1\nq2,d2\n")
    assert LabeledQueries.from_files(tmp_path / "q.npy", ids=tmp_path / "ids.csv").ids == [
        "q1",
        "q2",
    ]


@pytest.mark.parametrize("text", ["id\n1\n2\n", "doc_id\n1\n2\n", "1\n2\n", "1\n2\n3\n4\n"])
def test_a_wrong_count_is_never_papered_over(tmp_path, text):
    (tmp_path / "ids").write_text(text)
    with pytest.raises(InputError, match="ids for 3 vectors"):
        read_ids(tmp_path / "ids", 3)


@given(
    st.lists(st.text("abc019é中-/,;", min_size=1).filter(lambda i: i[-1] not in ",;"), min_size=1)
)
def test_any_ids_read_back(tmp_path_factory, ids):
    ids = [f"x{name}" for name in ids]
    (path := tmp_path_factory.getbasetemp() / "ids.txt").write_text(
        "\n".join(ids), encoding="utf-8"
    )
    assert read_ids(path, len(ids)) == ids


def test_form_and_order_do_not_change_the_transform():
    queries, names = near(DOCS[:80], 0.1), [f"q{n}" for n in range(80)]
    rows = [(name, n, 1) for n, name in enumerate(names)] + [("q0", 200, 0), ("q1", 201, -1)]
    forms = [
        LabeledQueries(queries, {name: [str(n)] for n, name in enumerate(names)}, names),
        LabeledQueries(
            queries[::-1], pd.DataFrame(rows[::-1], columns=["qid", "docid", "rel"]), names[::-1]
        ),
    ]
    assert len({fit(DOCS, 8, method="refined", queries=form).fingerprint for form in forms}) == 1


def test_text_ids_match_integer_and_uuid_ids_but_007_is_not_7():
    ids = [2**53 + 1, 2**53, 7, uuid.UUID(int=0xABC), *range(100, 396)]
    qrels = {0: [str(2**53 + 1)], 1: [uuid.UUID(int=0xABC).hex.upper()], 2: ["007"]}
    with pytest.warns(EigentrimWarning, match="1 of 3 judged documents .*: '007'"):
        transform = fit(
            DOCS, 8, method="pca+rrc", ids=ids, queries=LabeledQueries(near(DOCS[[0, 3, 2]]), qrels)
        )
    assert transform.fit.labelled_queries == 2


def test_missing_queries_are_named_and_refused_when_most_are():
    with pytest.warns(EigentrimWarning, match="1 of 3 judged queries .*'9'"):
        LabeledQueries(DOCS[:2], {0: [1], 1: [1], 9: [1]})
    with pytest.raises(InputError, match="2 of 3 judged queries"):
        LabeledQueries(DOCS[:2], {0: [1], 8: [1], 9: [1]})
    with pytest.raises(InputError, match="no grade above zero"):
        LabeledQueries(DOCS[:2], {0: {1: 0}})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "q.jsonl",
            "\n".join(json.dumps({"_id": n, "text": t}) for n, t in enumerate(["a, b", "c"])),
        ),
        ("q.csv", 'query_id,text\n0,"a, b"\n1,c\n'),
        ("q.tsv", "0\ta, b\n1\tc\n"),
        ("q.txt", "a, b\n\nc\n"),
        ("q.txt", "query\na, b\nc\n"),
        ("q.csv", 'question_id,question\n0,"a, b"\n1,c\n'),
        ("q.json", json.dumps({"0": "a, b", "1": "c"}, indent=1)),
        ("q.json", json.dumps(["a, b", "c"], indent=1)),
    ],
)
def test_query_texts_go_through_the_users_encoder(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    queries = LabeledQueries.from_files(
        tmp_path / name, embed=lambda given: map(texts.dense, given)
    )
    assert queries.texts == {"0": "a, b", "1": "c"}
    np.testing.assert_allclose(queries.vectors[0], texts.dense("a, b"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "query_id,text\nq1,cats, dogs and mice\n"),
        ("q.tsv", 'query_id\ttext\nq1\t"exact phrase" more\nq2\tb\n'),
        ("q.jsonl", '{"id": 1, "text": "a"}\n{"id": 2, "text": null}\n'),
    ],
)
def test_query_texts_that_would_be_changed_are_refused(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="line 2"):
        LabeledQueries.from_files(tmp_path / name, embed=lambda given: map(texts.dense, given))


def test_another_encoders_queries_draw_a_warning(recwarn):
    fit(DOCS, 8, queries=near(DOCS, 0.15))
    assert not [w for w in recwarn if w.category is EigentrimWarning]
    with pytest.warns(EigentrimWarning, match="another encoder"):
        fit(DOCS, 8, queries=embeddings(100, encoder=1))
