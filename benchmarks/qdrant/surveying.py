"""The time that `eigentrim plan URL` takes on a server with fifty collections."""

import subprocess
import sys
import time

from benchmarks.common import scratch_names


def run(server, data):
    with scratch_names(server.client) as names:
        for n in range(50):
            rows = data.documents[: 200 + 10 * n].tolist()
            points = [
                {"id": i, "vector": v, "payload": {"text": "x" * 900}} for i, v in enumerate(rows)
            ]
            server.send("PUT", names(str(n)), {"vectors": {"size": data.dim, "distance": "Cosine"}})
            server.send("PUT", f"{names(str(n))}/points?wait=true", {"points": points})
        started = time.monotonic()
        command = [sys.executable, "-m", "eigentrim", "plan", server.url]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.monotonic() - started
        yield {"collections": len(server.client.get_collections().collections), "seconds": seconds}
