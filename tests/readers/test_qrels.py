import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigentrim import InputError
from eigentrim.readers.qrels import read_qrels

BIG = str(2**53 + 1)
ROWS = [("q1", "007", 2), ("q1", "7", 0), ("q2", BIG, 1), ("q2", "café", 1.5)]
EXPECTED = {"q1": {"007": 2, "7": 0}, "q2": {BIG: 1, "café": 1.5}}
FRAME = pd.DataFrame(ROWS, columns=["Query ID", "doc_id", "RELEVANCE"])


def lines(form, header=""):
    return header + "".join(form.format(*row) + "\n" for row in ROWS)


TEXTS = {
    "beir": lines("{}\t{}\t{}", "query-id\tcorpus-id\tscore\n"),
    "bare tsv": lines("{}\t{}\t{}"),
    "trec": lines("{} 0 {} {}"),
    "aligned trec": lines("  {}   Q0\t{}  {} ", "# made in 2020, by hand\n"),
    "pandas": FRAME.to_csv(),
    "german excel": FRAME.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n"),
    "sep line": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "title and gaps": "Query and document labels,,\n,,\n"
    + FRAME.to_csv(index=False).replace("\n", ",\n,,\n"),
    "reordered, with text": lines('{2},"why, {0}?",{1},{0}', "label,query,docno,qid\n"),
    "two files joined": FRAME[:2].to_csv(index=False) + FRAME[1:].to_csv(index=False),
    "old mac": lines("{}, {}, {}").replace("\n", "\r"),
    "nested json": json.dumps(EXPECTED, indent=1),
    "records": FRAME.to_json(orient="records"),
    "columns": FRAME.to_json(),
    **{orient: FRAME.to_json(orient=orient) for orient in ("split", "index", "table")},
    "json lines": FRAME.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tmp_path, form, encoding):
    path = tmp_path / ("labels.json" if form == "records" else "labels.txt")
    path.write_bytes(TEXTS[form].encode(encoding))
    assert read_qrels(path) == EXPECTED


def test_parquet_and_python_objects(tmp_path):
    FRAME.to_parquet(tmp_path / "labels.parquet")
    forms = [
        tmp_path / "labels.parquet",
        FRAME,
        FRAME.set_index(["Query ID", "doc_id"]),
        FRAME.set_index("Query ID", drop=False),
        {name: FRAME[name].to_numpy() for name in FRAME},
        EXPECTED,
        ROWS,
    ]
    assert [read_qrels(form) for form in forms] == [EXPECTED] * 7
    for pairs in ([("q", "a"), ("q", "b")], {"qid": ["q", "q"], "docid": ["a", "b"], "rel": 1}):
        assert read_qrels(pairs) == {"q": {"a": 1, "b": 1}}
    titled = {"qid": ["q", "q", "r"], "docid": ["a", "b", "a"], "title": ["A", "B", "A"]}
    assert read_qrels(titled) == {"q": {"a": 1, "b": 1}, "r": {"a": 1}}
    assert read_qrels({1: [2], 3: {4: 2}}) == {"1": {"2": 1}, "3": {"4": 2}}
    assert read_qrels({1: [np.int64(2), "3"], "4": 5}) == {"1": {"2": 1, "3": 1}, "4": {"5": 1}}


def test_integer_ids_that_a_data_frame_made_floats(tmp_path):
    frame = pd.DataFrame({"qid": [1, None, 2], "docid": [10, None, 20], "rel": [1, None, 1]})
    frame.to_csv(tmp_path / "labels.csv", index=False)
    assert (
        read_qrels(frame) == read_qrels(tmp_path / "labels.csv") == {"1": {"10": 1}, "2": {"20": 1}}
    )
    with pytest.raises(InputError, match="record 1: an id must be"):
        read_qrels(frame.assign(docid=2.0**53))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("qid,docid,rel\nq,a,1\nq,a,2\n", "line 3.*graded both 1 and 2"),
        ("qid,docid,rel\nq,a,high\n", "line 2: the grade 'high'"),
        ("qid,docid,rel\nq,a,\nq,b,\n", "line 2: the grade is empty"),
        ("query-id,score\nq,1\n", "may hold the documents; choose with --columns doc="),
        ("qid,docid,rel\n", "no judgments below"),
        ("qid,docid,rel\nq,a,0,5\n", "line 2: 4 values"),
        ("qid,docid,rel\nq,,1\n", "line 2: an id is empty"),
        ("qid;docid;rel\nq;9,0072E+15;1\n", "line 2: a spreadsheet rounded"),
        ("qid,docid,stars\nq,a,0\n", "column 3 may hold grades"),
        ("qid,docid,opinion\nq,a,good\nq,b,bad\nr,c,good\n", "column 3 may hold grades"),
        ("qid,docid,score,label\nq,a,0.3,1\n", "'score', 'label' may hold the grades"),
        ("frage,antwort,note\nq,a,1\n", "'frage', 'antwort', 'note' may hold the queries"),
        ("0,q1,a,1\n1,q2,b,1\n", "line 1: four columns, but not TREC's"),
        ("q Q0 a 1 0.9 run\n", "a TREC run"),
        ('{"q": {"a": 1}\n', "line 2: not JSON"),
        ('{"q": {"a": 1}, "q": {"b": 1}}', "repeat"),
        ("", "no table"),
    ],
)
def test_ambiguous_files_name_the_line_and_the_cause(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_qrels(tmp_path / "labels.csv")


NAMES = st.text("abcxyz019é中_-/ ,;\"'", min_size=1, max_size=8).filter(
    lambda name: name == name.strip()
)


@given(
    st.dictionaries(NAMES, st.dictionaries(NAMES, st.integers(-1, 3), min_size=1), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.randoms(),
)
def test_any_table_reads_back_in_any_row_order(
    tmp_path_factory, qrels, delimiter, encoding, random
):
    qrels = {
        f"q{query}": {f"d{d}": grade for d, grade in grades.items()}
        for query, grades in qrels.items()
    }
    rows = [(query, *pair) for query, grades in qrels.items() for pair in grades.items()]
    random.shuffle(rows)
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "any.csv"
    csv.writer(text, delimiter=delimiter).writerows([("query_id", "doc_id", "grade"), *rows])
    path.write_bytes(text.getvalue().encode(encoding))
    assert read_qrels(path) == qrels


@given(st.binary(max_size=40) | st.text('qid doc,;\t\n"{}[]:01#', max_size=60).map(str.encode))
def test_any_bytes_give_labels_or_a_clear_error(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "junk.txt").write_bytes(data)
    try:
        assert read_qrels(path)
    except InputError as error:
        assert "junk.txt" in str(error)
