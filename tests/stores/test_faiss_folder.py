import errno
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest

from eigentrim import CheckFailed, CompressedCollection, InputError, StoreError
from eigentrim.migration import copying
from eigentrim.readers import vectors as vector_files
from eigentrim.stores.faiss.folder import Folder
from tests.support.data import embeddings, near

DOCS = embeddings(2000)


@pytest.fixture
def target(tmp_path):
    return f"faiss:{tmp_path / 'small'}"


@pytest.fixture
def folder(tmp_path, target):
    CompressedCollection.migrate(DOCS, target, k=24, ids=[f"d{n}" for n in range(2000)]).close()
    return tmp_path / "small"


@pytest.mark.parametrize(
    "codec", ["flat", "fp16", "sq8", "sq4", "binary", "ivfpq", "opq", "fastscan"]
)
def test_plain_faiss_searches_the_file_with_original_queries(target, codec):
    queries = 5 * near(DOCS[:300], 0.1) + 0.2
    with CompressedCollection.migrate(
        DOCS, target, k=22, codec=codec, queries=queries, ids=range(7000, 9000)
    ) as docs:
        index = faiss.read_index(docs.info()["index_file"])
        ours = np.array([[hit.id for hit in hits] for hits in docs.search(queries, 5)])
        assert (index.d, index.ntotal) == (48, 2000)
        assert np.mean(index.search(queries, 5)[1] == ours) > 0.98
        codes = faiss.downcast_index(index.index)
        codes = faiss.downcast_index(codes.index) if hasattr(codes, "id_map") else codes
        assert codes.code_size == docs.info()["bytes_per_vector"]


def test_ivf_settings_can_be_overridden(target):
    with CompressedCollection.migrate(
        DOCS, target, k=30, codec="opq", m=7, nlist=9, nprobe=3
    ) as docs:
        index = faiss.read_index(docs.info()["index_file"])
    ivf = faiss.extract_index_ivf(index)
    assert (ivf.code_size, ivf.nlist, ivf.nprobe) == (7, 9, 3)


def test_a_label_is_never_given_to_another_id(folder, target):
    with CompressedCollection.open(target) as docs:
        docs.delete(["d3"])
        docs.upsert([3, "x"], DOCS[3:5] * [[1], [-1]])
        docs.save()
        assert docs.search(DOCS[3])[0].id == 3
        assert faiss.read_index(docs.info()["index_file"]).search(DOCS[3:4], 1)[1][0, 0] >= 2000


def test_one_writer_at_a_time_and_a_late_one_sees_the_first(folder, target):
    first, second = CompressedCollection.open(target), CompressedCollection.open(target)
    first.upsert(["a"], DOCS[0])
    with pytest.raises(CheckFailed, match="another run or writer"):
        second.upsert(["b"], DOCS[1])
    first.close()
    assert second.search(DOCS[9])[0].id == "d9"
    second.upsert(["b"], DOCS[1])
    second.close()
    with CompressedCollection.open(target) as docs:
        assert docs.retrieve(["a", "b"]).ids == ["a", "b"]


def test_threads_may_search_while_others_write(target):
    docs = CompressedCollection.migrate(DOCS, target, k=24, codec="opq")

    def work(n):
        if n % 4:
            return len(docs.search(DOCS[n]))
        docs.upsert([f"t{n}"], DOCS[n])
        return 10

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(400))) == {10}
    assert len(docs) == 2100


def test_a_full_disk_leaves_the_last_generation_whole(folder, target, monkeypatch):
    before = sorted(path.name for path in folder.iterdir())

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    docs = CompressedCollection.open(target)
    docs.delete(["d1"])
    monkeypatch.setattr(Folder, "finished", full)
    with pytest.raises(StoreError, match="No space left"):
        docs.save()
    docs.close()
    assert sorted(path.name for path in folder.iterdir()) == before
    assert CompressedCollection.open(target).search(DOCS[1])[0].id == "d1"


def test_an_interrupted_build_resumes_with_the_same_transform(target, monkeypatch):
    monkeypatch.setattr(vector_files, "block_rows", lambda dim: 200)
    monkeypatch.setattr(copying, "CHECKPOINT_SECONDS", 0)
    stages = []

    def stop_halfway(stage, done, total):
        if stage == "Copying" and done >= 1000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        CompressedCollection.migrate(DOCS, target, k=24, codec="opq", progress=stop_halfway)
    with CompressedCollection.open(target) as half:
        assert len(half) == 1000
        with pytest.raises(InputError, match="has not finished"):
            half.search(DOCS[0])
    docs = CompressedCollection.migrate(
        DOCS, target, k=24, codec="opq", progress=lambda *step: stages.append(step[:2])
    )
    assert stages[0] == ("Copying", 1200)
    assert docs.transform.fingerprint == half.transform.fingerprint
    assert docs.verify(DOCS, keep=0).ok
    assert faiss.read_index(docs.info()["index_file"]).ntotal == 2000


@pytest.mark.parametrize("seed", range(3))
def test_a_build_survives_kill_9(tmp_path, target, seed):
    np.save(tmp_path / "docs.npy", DOCS)
    script = (
        "from eigentrim.migration import copying; from eigentrim.readers import vectors;"
        "copying.CHECKPOINT_SECONDS = copying._WORK_PER_CHECKPOINT = 0;"
        "vectors.block_rows = lambda dim: 10; from eigentrim.cli import main; main()"
    )
    words = ["migrate", tmp_path / "docs.npy", target, "--k", "24", "--codec", "opq"]
    with subprocess.Popen([sys.executable, "-c", script, *words]) as run:
        while run.poll() is None and not list(tmp_path.glob("small/records-*")):
            time.sleep(0.001)
        time.sleep(0.03 * seed)
        run.kill()
    assert len(CompressedCollection.open(target)) < 2000
    docs = CompressedCollection.migrate(tmp_path / "docs.npy", target, k=24, codec="opq")
    assert docs.verify(DOCS, keep=0).ok
    labels = faiss.read_index(docs.info()["index_file"]).search(
        DOCS[:1], 2001, params=faiss.SearchParametersIVF(nprobe=999)
    )[1]
    assert sorted(labels[0]) == list(range(-1, 2000))


@pytest.mark.parametrize(
    "pattern", ["index-*", "records-*", "table-*", "transform-*", "manifest.json"]
)
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_damage_is_refused(folder, target, pattern, harm):
    (path,) = folder.glob(pattern)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.unlink() if harm == "remove" else path.write_bytes(data[: None if harm == "flip" else 99])
    with pytest.raises(InputError, match=r"damaged|no manifest"):
        CompressedCollection.open(target)


def test_a_newer_format_asks_for_an_upgrade(folder, target):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format": 3}))
    with pytest.raises(InputError, match="upgrade eigentrim"):
        CompressedCollection.open(target)


def test_a_folder_can_be_moved_and_keeps_foreign_files(folder, tmp_path):
    moved = shutil.move(folder, tmp_path / "a b?#%")
    (moved / "notes.txt").write_text("mine")
    with CompressedCollection.open(f"faiss:{moved}") as docs:
        docs.delete(["d0"])
    assert (moved / "notes.txt").read_text() == "mine"
