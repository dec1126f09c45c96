"""`eigentrim serve` as a process of its own, in front of a test server."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.servers import Server, free_port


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
        deadline = time.monotonic() + 120
        while "Serving" not in self.log:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.02)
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
