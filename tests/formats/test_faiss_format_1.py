import errno
import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import faiss
import numpy as np
import pytest

from eigentrim import CompressedCollection, StoreError
from eigentrim.stores.faiss import folder as folders
from eigentrim.transform.record import sealed
from tests.support.fixtures import FIXTURES, SAVED, USED, assert_finds


@pytest.mark.parametrize("codec", ["flat", "opq"])
def test_a_faiss_folder(tmp_path, codec):
    folder = shutil.copytree(FIXTURES / codec, tmp_path / codec)
    with CompressedCollection.open(f"faiss:{folder}") as docs:
        assert_finds(docs.search(SAVED["query"], 3), SAVED[codec])
        docs.upsert(["later"], [SAVED["query"]])
    with CompressedCollection.open(f"faiss:{folder}") as docs:
        assert (len(docs), docs.retrieve([0, "later"]).ids) == (261, ["later"])


@pytest.mark.parametrize("codec", ["fastscan", "binary", "sq8"])
def test_a_folder_with_edits_keeps_every_point_through_a_save(tmp_path, codec):
    folder = shutil.copytree(FIXTURES / "used" / codec, tmp_path / codec)
    ids, payloads = map(list, zip(*USED[codec]["points"], strict=True))
    for _ in range(2):
        with CompressedCollection.open(f"faiss:{folder}") as docs:
            assert_finds(docs.search(USED["query"], 5), USED[codec]["hits"])
            held = docs.retrieve(ids)
            assert (len(docs), held.ids, held.payloads) == (len(ids), ids, payloads)
            docs.upsert(["passing"], [USED["query"]])
            docs.delete(["passing"])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".lock"}


def format_of(folder):
    return json.loads((folder / "manifest.json").read_text())["format"]


@pytest.fixture
def used(tmp_path):
    return shutil.copytree(FIXTURES / "used/sq8", tmp_path / "sq8")


def test_reading_writes_nothing(used):
    before = sorted(used.iterdir()), contents(used)
    with CompressedCollection.open(f"faiss:{used}") as docs:
        best = docs.search(USED["query"], 1, filter={"must_not": {"has_id": ["absent"]}})[0]
        label = faiss.read_index(docs.info()["index_file"]).search(np.float32([USED["query"]]), 1)
        assert docs.labels()[label[1].item()] == best.id
    assert (sorted(used.iterdir()), contents(used)) == before


def test_a_temporary_folder_that_cannot_be_written_is_named_as_the_cause(used, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(used / "absent"))
    with pytest.raises(StoreError, match="set TMPDIR"):
        CompressedCollection.open(f"faiss:{used}")


def test_a_save_upgrades_it_in_one_step_and_keeps_every_label(used, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, docs = contents(used), CompressedCollection.open(f"faiss:{used}")
    labels, state = docs.labels(), docs.info()["phase"]
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space"):
        patch.setattr(folders, "replace_text", full)
        docs.save()
    assert contents(used) == before
    CompressedCollection.open(f"faiss:{used}").save()
    assert (format_of(used), list(used.glob("*.sqlite"))) == (2, [])
    with CompressedCollection.open(f"faiss:{used}") as docs:
        assert (docs.labels(), docs.info()["phase"]) == (labels, state)
        docs.upsert(["later"], [USED["query"]])
        assert min(docs.labels().keys() - labels.keys()) >= 302  # the old counter


@pytest.mark.parametrize(
    "text", ['{"a":' * 230 + "1" + "}" * 230, '{"a":' + "7" * 5000 + "}"], ids=len
)
def test_a_payload_that_is_refused_today_is_still_read(used, text):
    manifest = json.loads((used / "manifest.json").read_text())
    for file in manifest["records"]:
        with closing(sqlite3.connect(used / file["name"])) as db, db:
            db.execute("UPDATE records SET payload = ?", [text.encode()])
        file["sha256"] = hashlib.sha256((used / file["name"]).read_bytes()).hexdigest()
    (used / "manifest.json").write_text(sealed(folders.Manifest.model_validate(manifest)))
    with CompressedCollection.open(f"faiss:{used}") as docs:
        docs.save()
        (hit,) = docs.search(USED["query"], 1, filter={"must_not": {"is_empty": {"key": "a"}}})
    assert hit.payload == (json.loads(text) if len(text) < 5000 else {"a": 10**5000 // 9 * 7})
