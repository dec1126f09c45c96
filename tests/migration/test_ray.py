import os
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


@pytest.fixture(scope="module")
def cluster():
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps every Ray port on loopback
    ray = pytest.importorskip("ray")
    context = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    yield context.address_info["address"]
    ray.shutdown()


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
