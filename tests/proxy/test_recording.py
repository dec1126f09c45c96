import stat

import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from eigentrim import CompressedQdrantClient, InputError, recording
from eigentrim.recording import Asked, Recorder, read_recording
from tests.proxy.running import Proxy
from tests.support.data import embeddings, fill, matching

DOCS = embeddings(300)
GROUP = {"must": [{"key": "group", "match": {"value": 2}}]}


def test_recorders_of_unequal_traffic_add_up_to_one_bounded_uniform_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_QUERIES", 400)
    for first, last in ((0, 1000), (1000, 8000)):
        recorder = Recorder(tmp_path)
        for n in range(first, last):
            recorder.offer("docs", "", lambda n=n: (np.array([n]), Asked()))
            if n % 900 == 0:
                recorder.flush()
        recorder.close()
    kept = read_recording(tmp_path / "docs")[0].ravel()
    assert len(set(kept)) == 400
    assert np.histogram(kept, 4, (0, 8000))[0] == pytest.approx([100] * 4, abs=48)  # 5.5 σ


def test_the_client_records_dense_searches_that_were_answered(tmp_path):
    fill(plain := QdrantClient(":memory:"), "docs", DOCS)
    client = CompressedQdrantClient(plain, record=tmp_path / "kept")
    inner = models.Prefetch(query=DOCS[1].tolist(), limit=30)
    fusion = models.FusionQuery(fusion="rrf")
    client.query_points("docs", fusion, prefetch=[inner], query_filter=matching("group", 2))
    client.query_points("docs", 7)
    with pytest.raises(ValueError, match="not found"):
        client.query_points("other", DOCS[0])
    client.close()
    vectors, asked = read_recording(tmp_path / "kept/docs")
    assert (vectors.tolist(), asked) == ([DOCS[1].tolist()], [Asked(30, GROUP)])
    modes = {p.name: stat.S_IMODE(p.stat().st_mode) for p in tmp_path.rglob("*")}
    assert modes == {"kept": 0o700, "docs": 0o700, "queries.sqlite": 0o600}
    with pytest.raises(InputError, match="choose with --vector"):
        read_recording(tmp_path / "kept/docs", "text")


@pytest.mark.long
def test_the_proxys_workers_record_both_apis_and_flush_when_stopped(server, names, tmp_path):
    fill(server.client(), names("docs"), DOCS)
    with Proxy(server, "--record", tmp_path, "--workers", 2) as proxy:
        for row in range(8):
            proxy.server.client(prefer_grpc=row % 2 == 1).query_points(
                names("docs"),
                DOCS[row],
                query_filter=matching("group", 2),
                search_params=models.SearchParams(hnsw_ef=64),
                limit=3,
            )
    vectors, asked = read_recording(tmp_path / names("docs"))
    assert sorted(vectors.tolist()) == sorted(DOCS[:8].tolist())
    assert [(one.limit, one.filter, one.params["hnsw_ef"]) for one in asked] == [(3, GROUP, 64)] * 8
    assert proxy.process.returncode == 0
