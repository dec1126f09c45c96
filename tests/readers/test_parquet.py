"""Parquet as data frames save it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eigentrim import InputError, LabeledQueries
from eigentrim.stores.locations import open_source
from tests.support.data import embeddings

DOCS = embeddings(24, 8)
FRAME = pd.DataFrame({"embedding": list(DOCS)})


def points(path):
    """Each point's id and payload, in the order of DOCS."""
    source, found = open_source(path), {}
    for batch, _ in source.scan(source.slices()[0], full=True):
        for at, row in enumerate((batch.vectors @ DOCS.T).argmax(axis=1)):
            found[row] = (batch.ids[at], batch.payload(at))
    return [found[row] for row in range(len(DOCS))]


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1, 25, name="id"), pd.Index([f"d{n}" for n in range(24)])]
)
def test_ids_in_the_index(tmp_path, index):
    FRAME.set_index(index).to_parquet(tmp_path / "x.parquet")
    assert points(tmp_path / "x.parquet") == [(point_id, {}) for point_id in index]


def test_another_named_index_is_payload(tmp_path):
    FRAME.set_index(pd.RangeIndex(10, 58, 2, name="sku")).assign(id=range(24)).to_parquet(
        tmp_path / "x.parquet"
    )
    assert points(tmp_path / "x.parquet") == [(n, {"sku": 10 + 2 * n}) for n in range(24)]


def test_partition_columns_are_payload(tmp_path):
    columns = {"lang": ["en", "a/b c", None] * 8, "year": [2020, 2021] * 12}
    FRAME.assign(id=range(24), **columns).to_parquet(tmp_path, partition_cols=list(columns))
    assert points(tmp_path) == [
        (n, {name: values[n] for name, values in columns.items()}) for n in range(24)
    ]


def test_shards_in_an_ambiguous_order_need_ids_of_their_own(tmp_path):
    for n in range(12):
        FRAME[2 * n : 2 * n + 2].to_parquet(tmp_path / f"part-{n}.parquet")
    with pytest.raises(InputError, match="pad their numbers"):
        open_source(tmp_path)
    for n in range(10):
        (tmp_path / f"part-{n}.parquet").rename(tmp_path / f"part-0{n}.parquet")
    assert [point_id for point_id, _ in points(tmp_path)] == list(range(24))


def test_a_tensor_column(tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(DOCS)
    pq.write_table(pa.table({"v": tensors}), tmp_path / "x.parquet")
    assert points(tmp_path / "x.parquet") == [(n, {}) for n in range(24)]


def test_queries_take_the_query_id(tmp_path):
    FRAME.assign(doc_id=np.arange(100, 124), query_id=range(24)).to_parquet(tmp_path / "q.parquet")
    assert LabeledQueries.from_files(tmp_path / "q.parquet").ids == list(map(str, range(24)))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"id": [bytes([n]) for n in range(24)]}, "integers, text or UUIDs"),
        ({"at": pa.array([2**60] * 24, pa.timestamp("us"))}, "not a readable"),
    ],
)
def test_columns_that_cannot_be_carried_are_refused(tmp_path, column, message):
    pq.write_table(pa.table({"embedding": list(DOCS), **column}), tmp_path / "x.parquet")
    with pytest.raises(InputError, match=message):
        points(tmp_path / "x.parquet")
