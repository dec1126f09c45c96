"""What writes cost, and that no way of stopping them loses what was saved."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import faiss
import numpy as np
import pytest

from eigentrim import CompressedCollection, InputError, StoreError, fit
from eigentrim.stores.faiss import export
from eigentrim.stores.faiss.frames import bytes_per_point
from tests.support.data import embeddings

DOCS = embeddings(2000)
TRANSFORM = fit(DOCS, 24)
RANDOM = np.random.default_rng(0)
UUIDS = [uuid.UUID(bytes=RANDOM.bytes(16)) for _ in DOCS]


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    """These tests save hundreds of times, and only a power cut would show the difference."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def made(path, codec="sq8", count=2000, **options):
    return CompressedCollection.migrate(
        DOCS[:count], f"faiss:{path}", transform=TRANSFORM, codec=codec, **options
    )


def opened(path):
    return CompressedCollection.open(f"faiss:{path}")


def sizes(path):
    return {file.name: file.stat().st_size for file in path.iterdir()}


def in_plain_faiss(docs):
    """Every id, in the order in which the index file ranks them for one query."""
    index, labels = faiss.read_index(docs.info()["index_file"]), docs.labels()
    if ivf := faiss.try_extract_index_ivf(index):
        ivf.nprobe = ivf.nlist
    return [labels[label] for label in index.search(DOCS[:1], index.ntotal)[1][0]]


@pytest.mark.parametrize("codec", ["flat", "sq4", "binary", "opq", "fastscan"])
def test_any_mix_of_writes_saves_and_reopenings_matches_a_model(tmp_path, codec):
    rng, docs = np.random.default_rng(1), made(tmp_path / "docs", codec, 300)
    docs.upsert(range(300, 400), DOCS[300:400])
    expected = docs.retrieve(range(400), vectors=True).vectors
    names = [*range(500), *map(str, UUIDS[:50]), *(f"é{n}" for n in range(50)), 2**63 - 1, -4]
    model, labels = {n: (n, {}) for n in range(400)}, docs.labels()
    for step in range(120):
        ids = [names[at] for at in rng.permutation(len(names))[: rng.choice([1, 1, 3, 60])]]
        rows, payloads = rng.integers(400, size=len(ids)), [{"step": step}] * len(ids)
        if rng.random() < 0.6:
            docs.upsert(ids, DOCS[rows], payloads)
            model |= {i: (row, {"step": step}) for i, row in zip(ids, rows, strict=True)}
        else:
            docs.delete(ids)
            model = {i: held for i, held in model.items() if i not in ids}
        if rng.random() < 0.7:
            docs.save()
        if rng.random() < 0.2:
            docs.close()
            docs = opened(tmp_path / "docs")
        if step % 8 == 0:
            held = docs.retrieve(names, vectors=True)
            assert (len(docs), set(held.ids)) == (len(model), set(model))
            assert held.payloads == [model[i][1] for i in held.ids]
            close = np.abs(held.vectors - expected[[model[i][0] for i in held.ids]]) < 1e-3
            assert close.all(axis=1).mean() > 0.99  # a tie between two codes may fall either way
            assert {hit.id for hit in docs.search(DOCS[0], 1000)} == set(model)
            assert sorted(map(str, in_plain_faiss(docs))) == sorted(map(str, model))
            assert all(labels.setdefault(label, i) == i for label, i in docs.labels().items())


def test_a_small_save_appends_a_few_bytes(tmp_path):
    made(tmp_path, "fastscan").close()
    before = sizes(tmp_path)
    with opened(tmp_path) as docs:
        docs.upsert([5, "new"], DOCS[:2], [{"a": 1}, None])
        docs.delete([6])
    after = sizes(tmp_path)
    assert after.pop("arrivals.json") < 300
    assert after.keys() == before.keys()
    assert sum(after.values()) - sum(before.values()) < 300


@pytest.mark.parametrize(("batch", "saving"), [(200, True), (200, False), (5, True)])
def test_churn_leaves_the_folder_near_its_live_size(tmp_path, batch, saving):
    docs, largest = made(tmp_path, count=200), 0
    docs.upsert(range(200), DOCS[:200], [{"text": "x" * 300}] * 200)
    docs.save()
    live = sum(sizes(tmp_path).values())
    for first in range(0, 30 * max(batch, 20), batch):
        docs.upsert(
            range(200 + first, 200 + first + batch), DOCS[:batch], [{"text": "x" * 300}] * batch
        )
        docs.delete(range(first, first + batch))
        if saving:
            docs.save()
        largest = max(largest, sum(sizes(tmp_path).values()))
    assert largest < (2 if saving else 3) * live


IDS = {
    "rows": (range(2000), 17),
    "shuffled": (RANDOM.permutation(2000).tolist(), 19),
    "wide": (RANDOM.integers(2**63, size=2000).tolist(), 25),
    "uuid": (list(map(str, UUIDS)), 37),
    "upper": ([str(each).upper() for each in UUIDS], 37),
    "hex": ([each.hex for each in UUIDS], 37),
    "url": ([f"https://example.org/{n}" for n in range(2000)], 45),
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_cost_little_and_what_was_estimated(tmp_path, kind):
    ids, most = IDS[kind]
    with made(tmp_path, ids=ids) as docs:
        assert docs.ids() == list(ids)
        info = docs.info()
    size = info["footprint"]
    assert bytes_per_point(ids[::20], 2000) == pytest.approx(size["ids"], abs=1)
    assert size["ids"] < most
    assert info["folder_bytes"] == sum(sizes(tmp_path).values())
    assert info["folder_bytes"] == pytest.approx(2000 * size["disk"] + size["fixed"], abs=1)


def test_the_index_file_is_complete_for_every_handle(tmp_path, monkeypatch):
    made(tmp_path / "docs", "fastscan").close()
    stale, writer = opened(tmp_path / "docs"), opened(tmp_path / "docs")
    writer.upsert(["new"], DOCS[:1])
    writer.delete([0, 1])
    assert (in_plain_faiss(writer)[0], len(in_plain_faiss(writer))) == ("new", 1999)
    assert len(opened(tmp_path / "docs")) == 2000  # naming the file saved nothing
    writer.save()
    reader = opened(tmp_path / "docs")
    assert in_plain_faiss(reader) == in_plain_faiss(writer)
    assert (in_plain_faiss(stale)[0], len(in_plain_faiss(stale))) == (0, 2000)

    def read_only(path):
        if path.parent == tmp_path / "docs":
            raise PermissionError(path)
        return replacing(path)

    replacing = export.replacing
    monkeypatch.setattr(export, "replacing", read_only)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert in_plain_faiss(reader) == in_plain_faiss(writer)


WRITER = """
import itertools, sys, numpy as np
from eigentrim import CompressedCollection
docs = CompressedCollection.open(sys.argv[1])
for n in itertools.count(max(docs.ids()) + 1):
    docs.upsert([n], np.sin(np.arange(48) * n), [{"n": n}])
    docs.delete([n - 30])
    docs.save()
    print(n, flush=True)
"""


def test_readers_open_during_saves_and_kill_9_loses_none(tmp_path):
    made(tmp_path, count=30).close()
    for delay in (0, 0.002, 0.005):
        command = [sys.executable, "-c", WRITER, f"faiss:{tmp_path}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
            try:
                first = run.stdout.readline()
                for _ in range(60):
                    ids = opened(tmp_path).ids()
                    assert ids == list(range(ids[0], ids[0] + 30))
                time.sleep(delay)
            finally:
                run.kill()
            saved = int((first + run.stdout.read()).split()[-1])
        docs = opened(tmp_path)
        assert docs.ids()[-1] in (saved, saved + 1)
        assert docs.search(np.sin(np.arange(48) * saved), 30, filter={"must": {"has_id": [saved]}})


def test_what_a_crash_leaves_after_the_saved_bytes_is_ignored(tmp_path):
    made(tmp_path).close()
    for file in [*tmp_path.glob("records-*"), *tmp_path.glob("table-*")]:
        file.write_bytes(file.read_bytes() + b"half a write" * 99)
    with opened(tmp_path) as docs:
        docs.upsert(["new"], DOCS[:1], [{"a": 1}])
    docs = opened(tmp_path)
    assert docs.retrieve(["new"]).payloads == [{"a": 1}]
    assert sum(sizes(tmp_path).values()) == docs.info()["folder_bytes"]


@pytest.mark.parametrize("room", [0, 20_000])
def test_after_a_full_disk_another_handle_may_write(tmp_path, room):
    resource = pytest.importorskip("resource")
    made(tmp_path).close()
    before, failed = sizes(tmp_path), opened(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16_500 + room, limits[1]))
    try:
        with pytest.raises(StoreError, match="last saved is intact"):
            failed.upsert(range(1000), DOCS[1000:])
            failed.save()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sizes(tmp_path) == before
    with opened(tmp_path) as docs:
        assert docs.search(DOCS[5])[0].id == 5
        docs.delete([5])
    with pytest.raises(StoreError, match="open it again"):
        failed.search(DOCS[5])


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_linked_copy_goes_its_own_way(tmp_path, link):
    made(tmp_path / "a").close()
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=link)
    (tmp_path / "b/writer.lock").unlink(missing_ok=True)
    for name in "ba":
        with opened(tmp_path / name) as docs:
            docs.upsert([name], DOCS[:1])
    assert [opened(tmp_path / name).retrieve(["a", "b"]).ids for name in "ab"] == [["a"], ["b"]]


@pytest.mark.parametrize("name", ["données 索引 🙂", os.fsdecode(b"caf\xe9")])
def test_a_path_may_be_outside_ascii(tmp_path, name):
    try:
        Path(tmp_path / name).mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    made(tmp_path / name, count=300).close()
    with opened(tmp_path / name) as docs:
        assert docs.search(DOCS[5])[0].id == 5
        docs.delete([5])
    assert Path(opened(tmp_path / name).info()["index_file"]).parent == tmp_path / name


def test_payloads_are_replaced_without_the_vectors(tmp_path):
    with made(tmp_path, "fastscan") as docs:
        before = docs.search(DOCS[7], 3)
        docs.set_payloads([7, "bare"], [{"a": 1}, {"a": 2}])
    docs = opened(tmp_path)
    assert docs.search(DOCS[7], 3) == [before[0]._replace(payload={"a": 1}), *before[1:]]
    assert docs.ids({"must_not": {"has_vector": ""}}) == ["bare"]


def nested(depth):
    return {"a": nested(depth - 1) if depth > 1 else 1}


@pytest.mark.parametrize("write", ["upsert", "set_payloads"])
def test_a_bad_id_or_payload_is_refused_and_the_handle_lives_on(tmp_path, write):
    with made(tmp_path, count=50) as docs:

        def put(point_id, payload):
            getattr(docs, write)([point_id], *[DOCS[:1]][: write == "upsert"], [payload])

        for bad in ((1, nested(230)), (1, {"n": 10**5000}), ("\ud800", {})):
            with pytest.raises(InputError):
                put(*bad)
        put(1, nested(200))
        assert docs.retrieve([1, 2]).payloads == [nested(200), {}]
