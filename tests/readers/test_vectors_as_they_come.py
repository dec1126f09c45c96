import gzip
import io
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eigentrim import CompressedCollection, EigentrimWarning, InputError, LabeledQueries
from eigentrim.readers import text
from eigentrim.stores.locations import open_source


def with_cells(shop, cell):
    return shop.points.assign(id=shop.ids, embedding=[cell(row) for row in shop.vectors])


TABLES = {
    "products.parquet": lambda s: s.points.assign(product_id=s.ids),
    "camel.parquet": lambda s: s.points.assign(chunkId=s.ids),
    "docs.jsonl": lambda s: s.points.assign(id=s.ids),
    "docs.jsonl.gz": lambda s: s.points.assign(sku=s.ids),
    "lists.csv": lambda s: with_cells(s, np.ndarray.tolist),
    "numpy.csv": lambda s: with_cells(s, str),
    "postgres.tsv": lambda s: with_cells(s, lambda v: "{" + ",".join(map(str, v)) + "}"),
    "wide.csv": lambda s: pd.DataFrame(s.vectors).assign(id=s.ids, text=s.texts),
    "texts.parquet": lambda s: with_cells(s, lambda v: str(v.tolist())),
    "wide.xlsx": lambda s: pd.DataFrame(s.vectors).add_prefix("v").assign(id=s.ids, text=s.texts),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_bring_their_ids_and_payloads(shop, name):
    path = shop.save(name, TABLES[name](shop))
    assert shop.read(path) == (shop.ids, [{"text": text} for text in shop.texts])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_does_too(shop, tmp_path, save):
    save(tmp_path / "a.npz", ids=shop.ids, text=shop.texts, x=np.asfortranarray(shop.vectors))
    assert shop.read(tmp_path / "a.npz") == (shop.ids, [{"text": text} for text in shop.texts])
    save(tmp_path / "a.npz", a=shop.vectors[:9], b=shop.vectors)
    with pytest.raises(InputError, match="--vector"):
        open_source(tmp_path / "a.npz")
    assert shop.read(tmp_path / "a.npz", vector="b")[0] == tuple(range(240))


def test_a_worker_gets_a_source_that_was_unpacked(shop):
    source = open_source(shop.save("a.jsonl", shop.points.assign(id=shop.ids)))
    (batch,) = pickle.loads(pickle.dumps(source)).fetch([shop.ids[5]], full=True)
    assert (batch.ids, batch.payloads) == ([shop.ids[5]], [{"text": shop.texts[5]}])


def test_a_large_file_is_streamed(shop, monkeypatch):
    monkeypatch.setattr(text, "_PIECE", 1000)
    monkeypatch.setattr(text, "read_text", None)
    assert shop.read(shop.save("a.jsonl", shop.points.assign(id=shop.ids)))[0] == shop.ids


def test_matrices_in_text_and_gzipped(shop, tmp_path):
    np.savetxt(tmp_path / "a.txt", shop.vectors)
    np.save(saved := io.BytesIO(), shop.vectors)
    (tmp_path / "a.npy.gz").write_bytes(gzip.compress(saved.getvalue()))
    assert shop.read(tmp_path / "a.txt")[0] == shop.read(tmp_path / "a.npy.gz")[0] == (*range(240),)
    keyed = pd.DataFrame(shop.vectors, shop.ids).to_csv(header=False)
    assert shop.read(shop.save("keyed.csv", keyed))[0] == shop.ids


@pytest.mark.parametrize("kind", [Decimal, lambda n: str(n).encode()])
def test_ids_as_warehouses_export_them(shop, kind):
    path = shop.save("a.parquet", shop.points.assign(product_id=list(map(kind, shop.ids))))
    assert shop.read(path)[0] == tuple(map(str, shop.ids))


def test_one_repeated_id_does_not_bring_row_numbers(shop):
    path = shop.save("a.parquet", shop.points.assign(product_id=[shop.ids[1], *shop.ids[1:]]))
    with pytest.raises(InputError, match=r"duplicate ids.*'product_id'; see --id-column"):
        open_source(path)


def test_the_parents_id_is_not_the_chunks(shop):
    frame = shop.points.assign(doc_id=np.arange(240) // 4, chunk_id=shop.ids)
    ids, payloads = shop.read(shop.save("a.parquet", frame))
    assert (ids, payloads[7]["doc_id"]) == (shop.ids, 1)


@pytest.mark.parametrize("others", [{}, {"page_id": range(240), "chunk_id": range(240)}])
def test_an_id_column_in_doubt_is_for_the_user_to_choose(shop, others):
    path = shop.save("a.parquet", shop.points.assign(artikel=shop.ids, **others))
    with pytest.raises(InputError, match=f"'{next(iter(others), 'artikel')}'.*--id-column"):
        open_source(path)
    assert shop.read(path, id_column="artikel")[0] == shop.ids
    assert shop.read(path, id_column="none")[0] == tuple(range(240))


def test_npy_shards_follow_one_order(shop, tmp_path):
    for n, part in enumerate(np.split(shop.vectors, 12)):
        shop.save(f"padded/emb_{n:02}.npy", part)
        shop.save(f"unpadded/emb_{n}.npy", part)
    assert shop.read(tmp_path / "padded", ids=shop.ids)[0] == shop.ids
    with pytest.raises(InputError, match="pad their numbers"):
        open_source(tmp_path / "unpadded", ids=shop.ids)
    shop.save("padded/centroids.npy", shop.vectors)
    with pytest.raises(InputError, match=r"'centroids\.npy', 'emb_11\.npy' may hold different"):
        open_source(tmp_path / "padded")


def test_a_hub_folders_queries_never_join_its_corpus(shop, tmp_path):
    shop.save("hub/corpus/0000.parquet", shop.points.assign(_id=shop.ids))
    queries = pd.DataFrame({"_id": list(shop.questions), "embedding": list(shop.query_vectors)})
    shop.save("hub/queries/test.parquet", queries)
    shop.save("hub/qrels/test.parquet", shop.pool("query_id corpus_id score"))
    assert shop.read(tmp_path / "hub")[0] == shop.ids
    assert LabeledQueries.from_files(tmp_path / "hub").ids == list(map(str, shop.questions))
    shop.save("hub/fragen/0000.parquet", queries)
    with pytest.raises(InputError, match="'corpus', 'fragen' may hold different things"):
        open_source(tmp_path / "hub")


@pytest.mark.parametrize("form", ["{}/part-0.parquet", "{}.parquet"])
def test_shards_of_unlike_names_are_joined_only_when_asked(shop, tmp_path, form):
    frame, folder = shop.points.assign(id=shop.ids), tmp_path / "all"
    shop.save("all/" + form.format("items"), frame[:200])
    shop.save("all/" + form.format("searches"), frame[200:])
    with pytest.raises(InputError, match=r"'items.*'searches.*may hold different.*\*' in quotes"):
        open_source(folder)
    assert shop.read(folder / "*")[0] == shop.ids
    assert open_source(folder / "s*.parquet").count == 40
    CompressedCollection.migrate(folder / "*", f"faiss:{tmp_path}/small", k=16).close()
    with pytest.warns(EigentrimWarning, match="with every shard"):
        CompressedCollection.migrate(folder, f"faiss:{tmp_path}/small", k=16).close()


def test_ids_beside_shards_are_not_passed_over(shop, tmp_path):
    shop.save("set/emb_0.npy", shop.vectors)
    ids = shop.save("set/ids.txt", "\n".join(map(str, shop.ids)))
    with pytest.raises(InputError, match=r"ids\.txt may hold them"):
        open_source(tmp_path / "set")
    assert shop.read(tmp_path / "set", ids=ids)[0] == shop.ids


@pytest.mark.parametrize("name", ["faiss_index.bin", "vectors", "índice 索引/x.index"])
def test_a_faiss_file_is_known_by_its_content(shop, name):
    assert shop.read(shop.save(name, shop.index()), ids=shop.ids)[0] == shop.ids


def test_packed_bits_are_told_from_quantised_values(shop):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 512)) + rng.normal(size=512) / 2
    packed = np.packbits(values > 0, axis=1)
    for bits in (packed, (packed.astype(int) - 128).astype(np.int8)):
        with pytest.raises(InputError, match="packed bits"):
            open_source(shop.save("a.npy", bits))
    scaled = (values - values.min(0)) / np.ptp(values, axis=0) * 255
    sift = np.minimum(rng.exponential(30, (300, 128)), 255)
    for whole in (scaled.astype(np.uint8), (scaled - 128).astype(np.int8), sift.astype(np.uint8)):
        assert open_source(shop.save("a.npy", whole)).count == 300


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("ann.hdf5", b"\x89HDF\r\n\x1a\n" + bytes(99), {}, r"HDF5.*numpy\.save"),
        ("a.npy", np.eye(3), {"vector": "v"}, "--vector does not apply"),
        ("a.npy", np.eye(3), {"id_column": "v"}, "--id-column does not apply"),
        ("a.csv", "id,embedding\n1,[0.1 ... 0.3]\n", {}, "line 2: the vector is cut short"),
        ("a.jsonl", '{"v": [1.5, 2]}\n{"v": [1.5]}\n', {}, "line 2: 1 values, where the first"),
        ("a.jsonl", '{"v": [1.5, 2]}\n{"v": null}\n', {}, "line 2: the vector is not all numbers"),
        ("a.jsonl", '{"v": [1.5, 2], "n": ' + "9" * 5000 + "}\n", {}, "thousands of digits"),
        ("a.txt", "how are you\nwho is it\n", {}, "query texts need --embed"),
        ("a.jsonl.gz", None, {}, "damaged or cut short"),
    ],
)
def test_refusals_name_the_cause(shop, name, content, options, message):
    path = shop.save(name, shop.points if content is None else content)
    if content is None:
        path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match=message):
        open_source(path, **options)


def test_nanoseconds_need_no_pandas(shop, tmp_path):
    moments = pa.array([1_600_000_000_000_001_999] * 240, pa.timestamp("ns"))
    nested = pa.StructArray.from_arrays([moments], ["at"])
    pq.write_table(
        pa.table({"v": list(shop.vectors), "at": moments, "in": nested}), tmp_path / "a.pq"
    )
    script = (
        "import sys; sys.path.insert(0, sys.argv[2]); from eigentrim.stores import locations;"
        "print(next(locations.open_source(sys.argv[1]).fetch([0], full=True)).payloads)"
    )
    shop.save("pandas.py", "raise ImportError")
    words = [sys.executable, "-c", script, tmp_path / "a.pq", tmp_path]
    printed = subprocess.check_output(words, text=True)
    moment = "2020-09-13T12:26:40.000001"
    assert printed == f"{[{'at': moment, 'in': {'at': moment}}]}\n"
