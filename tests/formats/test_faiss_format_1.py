import shutil

import pytest

from eigentrim import CompressedCollection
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
