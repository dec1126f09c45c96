import datetime
import os
import uuid

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection, EigentrimWarning, InputError, fit
from eigentrim.stores.faiss.source import IndexFile
from eigentrim.stores.locations import open_source
from eigentrim.stores.protocols.sources import sample_all, scan_all
from tests.support.data import embeddings, fill

DOCS = embeddings(500, 16)


def read(location, **options):
    batches = list(scan_all(open_source(location, **options)))
    return {i: row for batch in batches for i, row in zip(batch.ids, batch.vectors, strict=True)}


def assert_holds(found, ids, tolerance=1e-3):
    assert found.keys() == set(ids)
    np.testing.assert_allclose([found[i] for i in ids], DOCS, atol=tolerance)


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_float_type_and_order(tmp_path, dtype, order):
    np.save(tmp_path / "x.npy", DOCS.astype(dtype, order=order))
    assert_holds(read(tmp_path / "x.npy"), range(500))


def test_lists_and_fvecs(tmp_path):
    np.hstack([np.full((500, 1), 16, "<i4").view("<f4"), DOCS]).tofile(tmp_path / "x.fvecs")
    assert_holds(read(tmp_path / "x.fvecs"), range(500))
    assert_holds(read(DOCS.tolist()), range(500))


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.list_(pa.float16(), 16), pa.large_list(pa.float32())]
)
def test_a_folder_of_parquet_shards_with_ids_and_payloads(tmp_path, kind):
    ids, day = [f"{n:03}" for n in range(500)], datetime.date(2020, 1, 2)
    vectors = pa.array(list(DOCS)).cast(kind)
    table = pa.table({"ID": ids, "embedding": vectors, "tags": [[1]] * 500, "day": [day] * 500})
    (shards := tmp_path / "shards").mkdir()
    for number, at in enumerate((0, 200, 400)):
        pq.write_table(table.slice(at, 200), shards / f"{number}.parquet", row_group_size=70)
    (shards / "_SUCCESS").touch()
    assert_holds(read(shards), ids)
    with CompressedCollection.migrate(shards, f"faiss:{tmp_path / 'small'}", k=12) as docs:
        hit = docs.search(DOCS[7])[0]
        assert (hit.id, hit.payload) == ("007", {"tags": [1], "day": "2020-01-02"})
        assert docs.verify(shards).ok


@pytest.mark.parametrize("recipe", ["IDMap,Flat", "IDMap2,HNSW8", "IVF4,Flat", "IDMap,IVF4,Flat"])
def test_faiss_files_keep_their_own_ids(tmp_path, recipe, recwarn):
    index, ids = faiss.index_factory(16, recipe), np.arange(500)[::-1] * 1000
    index.train(DOCS)
    index.add_with_ids(DOCS, ids)
    faiss.write_index(index, str(tmp_path / "x.faiss"))
    assert_holds(read(tmp_path / "x.faiss"), ids.tolist())
    assert_holds(read(index), ids.tolist())
    assert open_source(index).metric == "euclid"
    assert not [w for w in recwarn if w.category is EigentrimWarning]


@pytest.mark.parametrize(
    "recipe", ["SQ8", "IVF4,SQ8", "RR16,IVF4,SQ8", "HNSW8,SQ8", "IVF4,PQ16x4fs"]
)
def test_lossy_faiss_files_say_so(tmp_path, recipe):
    index = faiss.index_factory(16, recipe)
    index.train(DOCS)
    index.add(DOCS)
    faiss.write_index(index, str(tmp_path / "x.faiss"))
    with pytest.warns(EigentrimWarning, match="lossy"):
        assert_holds(read(tmp_path / "x.faiss"), range(500), 0.25)


def built(recipe, ids=None):
    index = faiss.index_factory(16, recipe)
    index.train(DOCS)
    index.add(DOCS) if ids is None else index.add_with_ids(DOCS, ids)
    return index


@pytest.mark.parametrize("recipe", ["L2norm,PCA16,Flat", "RR32,Flat", "Pad20,Flat", "NSG16"])
def test_faiss_stages_that_lose_nothing_are_undone(tmp_path, recipe, recwarn):
    faiss.write_index(built(recipe), str(tmp_path / "x.faiss"))
    assert_holds(read(tmp_path / "x.faiss"), range(500))
    assert not [w for w in recwarn if w.category is EigentrimWarning]


def test_an_index_that_is_not_downcast_is_read():
    wrapper = faiss.IndexPreTransform(built("IVF4,Flat", np.arange(500) * 7))
    assert_holds(read(wrapper.index), range(0, 3500, 7))


def shifted_ids():
    index = built("IDMap,IVF4,Flat", np.arange(500))
    index.remove_ids(np.arange(5))
    return index


@pytest.mark.parametrize(
    "make",
    [
        lambda: built("PCAW16,Flat"),
        lambda: built("PCA16,L2norm,Flat"),
        lambda: built("IVF4,RaBitQfs"),
        lambda: built("PQ8x4fs_64"),
        shifted_ids,
    ],
)
def test_a_faiss_file_that_would_be_misread_is_refused(tmp_path, make):
    faiss.write_index(make(), str(tmp_path / "x.faiss"))
    with pytest.raises(InputError, match="export the original vectors"):
        read(tmp_path / "x.faiss")


def test_a_binary_index_is_refused():
    with pytest.raises(InputError, match="float vectors"):
        read(faiss.IndexBinaryFlat(64))


def test_a_faiss_file_that_is_saved_over_meanwhile_stops_the_read(tmp_path):
    faiss.write_index(built("Flat"), str(tmp_path / "x.faiss"))
    source = open_source(tmp_path / "x.faiss")
    faiss.write_index(faiss.IndexFlat(16), str(tmp_path / "x.faiss"))
    with pytest.raises(InputError, match="changed while"):
        list(scan_all(source))


def test_a_faiss_file_that_is_cut_short_in_the_middle_of_a_block_is_no_crash(tmp_path, monkeypatch):
    faiss.write_index(built("Flat"), str(tmp_path / "x.faiss"))
    source = open_source(tmp_path / "x.faiss")
    monkeypatch.setattr(
        IndexFile, "_require_unchanged", lambda _: os.truncate(tmp_path / "x.faiss", 0)
    )
    np.testing.assert_array_equal(next(scan_all(source)).vectors, DOCS)


def test_a_sample_of_a_sorted_file_is_unbiased():
    (batch,) = sample_all(open_source(DOCS), 200)
    assert len(set(batch.ids)) == 200
    assert np.mean(batch.ids) == pytest.approx(250, abs=25)


def test_a_sample_of_a_collection_is_unbiased(qdrant):
    fill(qdrant.client, qdrant.name("docs"), DOCS)
    ids = [i for batch in sample_all(open_source(qdrant.at("docs")), 200) for i in batch.ids]
    assert len(ids) == len(set(ids)) > 150
    assert np.mean(ids) == pytest.approx(250, abs=50)


def test_a_collection_goes_into_faiss_and_catches_up(qdrant, tmp_path):
    client, name, target = qdrant.client, qdrant.name("docs"), f"faiss:{tmp_path / 'small'}"
    ids = [*range(250), *(str(uuid.UUID(int=n)) for n in range(250))]
    fill(client, name, DOCS, ids=ids)
    client.upsert(name, [models.PointStruct(id=999, vector={}, payload={"bare": True})])
    CompressedCollection.migrate((client, name), target, k=12).close()
    client.delete(name, [3])
    client.set_payload(name, {"n": -1}, [ids[300]])
    with CompressedCollection.migrate((client, name), target, k=12) as docs:
        assert docs.verify((client, name)).ok
        assert docs.search(DOCS[300])[0][::2] == (ids[300], {"n": -1, "group": 0})
        assert docs.retrieve([3, 999]).payloads == [{"bare": True}]


def lying_npy(path):
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 16)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(640))


def ragged_parquet(path):
    pq.write_table(pa.table({"v": [[1.0, 2.0], [3.0, 1.0], [1.0]]}), path)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("x.npy", lambda p: np.save(p, np.array([{}], object)), "pickled"),
        ("x.npy", lying_npy, "shorter than its header"),
        ("x.npy", lambda p: p.write_bytes(b""), "not a usable"),
        ("x.npy", lambda p: np.save(p, np.zeros((2, 2, 2))), "matrix"),
        ("x.npy", lambda p: np.save(p, np.zeros((1, 20_000), "f2")), "16,384"),
        ("x.fvecs", lambda p: p.write_bytes(b"\xff\xff\xff\x7f" + bytes(8)), "16,384"),
        ("x.fvecs", lambda p: p.write_bytes(b"\x04\0\0\0" + bytes(9)), "whole number"),
        ("x.parquet", lambda p: p.write_bytes(b"PAR1\xff\xff\xff\x7fPAR1"), "not a readable"),
        ("x.parquet", ragged_parquet, "row 2 has 1 values"),
        (
            "x.parquet",
            lambda p: pq.write_table(pa.table({"a": [[1.0]], "b": [[2.0]]}), p),
            "--vector",
        ),
        ("x.faiss", lambda p: p.write_bytes(b"IxF2 and so on"), "not a readable"),
        ("x.pkl", lambda p: p.touch(), r"\.npy, \.fvecs or \.parquet"),
    ],
)
def test_bad_files_are_refused_by_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        fit(tmp_path / name, 1)
