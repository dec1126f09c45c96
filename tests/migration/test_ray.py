import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from eigentrim import CompressedCollection, fit
from tests.support.data import dump, embeddings, fill
from tests.support.proxies import rest_proxy

DOCS = embeddings(4000)
HEAD = """
import ray, sys
head = ray.init(
    "local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20, log_to_driver=False
)
print(head.address_info["address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster(monkeypatch):
    """In a new process: Ray forks its servers, and forks of one that has used gRPC may abort."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps every port on loopback
    ray = pytest.importorskip("ray")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HEAD], **pipes) as head:
        address = head.stdout.readline().strip()
        assert address, "Ray did not start"
        yield address
        ray.shutdown()


def test_ray_is_never_started_from_the_migrating_process(cli):
    np.save("docs.npy", DOCS)
    refused = cli("migrate", "docs.npy", "faiss:small", "--k", 24, "--ray", "local")
    assert (refused.code, "ray start --head" in refused.err) == (2, True)


@pytest.mark.long
def test_a_sharded_collection_migrates_although_a_worker_is_killed(
    server, names, cluster, tmp_path
):
    fill(server.client(), names("docs"), DOCS, shard_number=3)
    killed, writes = [], iter(range(10_000))

    def kill_a_worker(method, path, body):
        if method == "PUT" and "/points" in path and next(writes) == 2:
            ours = psutil.Process().children(recursive=True)
            killed.append(next(p for p in ours if "ray::_whole_slice" in " ".join(p.cmdline())))
            killed[0].send_signal(signal.SIGKILL)

    with rest_proxy(server, kill_a_worker) as proxy:
        docs = CompressedCollection.migrate(
            proxy.at(names("docs")), proxy.at(names("small")), k=24, ray=cluster, reconcile=False
        )
    assert killed
    assert docs.transform.gamma == pytest.approx(fit(DOCS, 24).gamma, abs=1e-4)
    held = [
        next(iter(point.vector.values()))
        for point in dump(server.client(), names("small")).values()
    ]
    np.testing.assert_allclose(held, docs.transform.documents(DOCS), atol=1e-4)

    server.client().delete(names("small"), [3210])
    sides = [server.address(names("docs")), server.address(names("small"))]
    command = [Path(sys.executable).with_name("eigentrim"), "verify", *sides, "--ray", cluster]
    verified = subprocess.run(
        [*command, "--grpc-port", str(server.grpc_port)], capture_output=True, text=True
    )
    assert (verified.returncode, "missing from the target: 3210" in verified.stdout) == (1, True)

    np.save(tmp_path / "docs.npy", DOCS)
    from_file = CompressedCollection.migrate(
        tmp_path / "docs.npy", server.at(names("file")), k=24, ray=cluster
    )
    assert from_file.verify(tmp_path / "docs.npy", ray=cluster).ok
