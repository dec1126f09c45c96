"""`eigentrim serve` as a process of its own, in front of a test server."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import httpx

from tests.support.data import embeddings
from tests.support.servers import Server, free_port

DOCS, SECRET, PAGE = embeddings(300), "a-secret-for-these-tests-alone", "dashboard " * 500


def http(server, key=SECRET, **options):
    return httpx.Client(base_url=server.url, headers={"api-key": key}, timeout=60, **options)


def rpc(server, method, request, key=SECRET, **options):
    """The bytes of the reply, or the code and the message of the failure."""
    raw = request if isinstance(request, bytes) else request.SerializeToString()
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        try:
            return channel.unary_unary(method)(raw, 60, [("api-key", key)], **options)
        except grpc.RpcError as error:
            return error.code().name, error.details()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


class Proxy:
    def __init__(self, behind, *options, scheme="http"):
        rest, grpc = free_port(), free_port()
        self.server = Server(f"{scheme}://127.0.0.1:{rest}", grpc, behind.api_key)
        self._command = [sys.executable, "-m", "eigentrim", "serve", behind.url]
        self._command += ["--grpc-port", str(behind.grpc_port), *map(str, options)]
        self._command += ["--listen", f"127.0.0.1:{rest}", "--listen-grpc", f"127.0.0.1:{grpc}"]
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        eventually(lambda: "Serving" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self._folder.cleanup()
