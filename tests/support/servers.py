"""A real Qdrant: QDRANT_URL, else a container, else a `qdrant` on PATH."""

import base64
import hmac
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import pytest
from qdrant_client import QdrantClient

from eigentrim import QdrantLocation

IMAGE = os.getenv("QDRANT_IMAGE", "qdrant/qdrant:v1.19.0")
SETTINGS = {"QDRANT__TELEMETRY_DISABLED": "true", "QDRANT__CLUSTER__ENABLED": "true"}


@dataclass
class Server:
    url: str
    grpc_port: int
    api_key: str | None = None

    def options(self, **more):
        shared = {"url": self.url, "grpc_port": self.grpc_port, "api_key": self.api_key}
        return {**shared, "check_compatibility": False, "timeout": 60, **more}

    def client(self, **more):
        return QdrantClient(**self.options(**more))

    def address(self, name):
        return f"{self.url}/collections/{name}"

    def at(self, name, **more):
        settings = {"api_key": self.api_key, "grpc_port": self.grpc_port, **more}
        return QdrantLocation(self.address(name), **settings)

    def key_for(self, *names):
        """A JWT that may read and write these collections or aliases, and no others."""

        def encoded(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

        claims = {"access": [{"collection": name, "access": "rw"} for name in names]}
        body = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
        return f"{body}.{encoded(hmac.digest(self.api_key.encode(), body.encode(), 'sha256'))}"

    def wait(self, verify=True):
        for _ in range(600):
            try:
                if httpx.get(f"{self.url}/readyz", verify=verify).is_success:
                    return self
            except httpx.TransportError:
                pass
            time.sleep(0.1)
        raise TimeoutError(f"no Qdrant came up at {self.url}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Process:
    """A server of our own, which can be killed and started again."""

    def __init__(self, folder, api_key=None, tls=None, bootstrap=None, alone=False):
        if not shutil.which("qdrant"):
            pytest.skip("this test starts a server of its own, so it needs `qdrant` on PATH")
        http, grpc, peers = free_port(), free_port(), free_port()
        self.folder, self.peer_uri, self._verify = folder, f"http://127.0.0.1:{peers}", not tls
        self.server = Server(f"http{'s' if tls else ''}://127.0.0.1:{http}", grpc, api_key)
        self._command = ["qdrant", "--uri", self.peer_uri]
        self._command += ["--bootstrap", bootstrap] if bootstrap else []
        self._settings = {
            **SETTINGS,
            "QDRANT__SERVICE__HOST": "127.0.0.1",
            "QDRANT__SERVICE__HTTP_PORT": str(http),
            "QDRANT__SERVICE__GRPC_PORT": str(grpc),
            "QDRANT__CLUSTER__P2P__PORT": str(peers),
            "QDRANT__STORAGE__WAL__WAL_CAPACITY_MB": "4",
        }
        if alone:  # with no consensus to wait for, a change of settings is far quicker
            self._settings["QDRANT__CLUSTER__ENABLED"] = "false"
        if api_key:
            self._settings["QDRANT__SERVICE__API_KEY"] = api_key
            self._settings["QDRANT__SERVICE__JWT_RBAC"] = "true"
        if tls:
            self._settings["QDRANT__SERVICE__ENABLE_TLS"] = "true"
            self._settings["QDRANT__TLS__CERT"], self._settings["QDRANT__TLS__KEY"] = map(str, tls)

    def start(self):
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.folder,
                env=os.environ | self._settings,
                stdout=log,
                stderr=log,
            )
        return self.server.wait(self._verify)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


def _docker_problem():
    import docker

    try:
        engine = docker.from_env(timeout=10)
        if not engine.images.list(IMAGE):
            engine.images.pull(IMAGE)
    except Exception as error:
        return type(error).__name__
    return None


@contextmanager
def any_server(folder):
    if url := os.getenv("QDRANT_URL"):
        yield Server(url, int(os.getenv("QDRANT_GRPC_PORT", "6334")), os.getenv("QDRANT_API_KEY"))
    elif (problem := _docker_problem()) is None:
        from testcontainers.core.container import DockerContainer

        container = DockerContainer(IMAGE, env=SETTINGS)
        container.ports = {"6333/tcp": ("127.0.0.1", None), "6334/tcp": ("127.0.0.1", None)}
        with container.with_command("./qdrant --uri http://127.0.0.1:6335"):
            http, grpc = (int(container.get_exposed_port(port)) for port in (6333, 6334))
            yield Server(f"http://127.0.0.1:{http}", grpc).wait()
    elif shutil.which("qdrant"):
        with Process(folder) as server:
            yield server
    else:
        pytest.skip(f"no Qdrant: QDRANT_URL is unset, Docker gave {problem}, and none is on PATH")
