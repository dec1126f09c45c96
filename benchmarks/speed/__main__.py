"""python -m benchmarks.speed [--only PART...] [--data FOLDER] [--qdrant URL --server-pid PID]"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.common import markdown
from benchmarks.speed import arrays, fronts, indexes, server

PARTS = {
    "startup": (arrays.startup, ()),
    "fit": (arrays.fitting, ()),
    "rrc": (arrays.rrc, ()),
    "faiss": (indexes.run, ("data",)),
    "migration": (server.migration, ("qdrant",)),
    "search": (server.searching, ("qdrant", "server_pid")),
    "proxy": (fronts.proxy, ("qdrant",)),
    "proxy-memory": (fronts.proxy_memory, ("qdrant",)),
    "client": (fronts.client, ("qdrant",)),
    "memory": (arrays.memory, ()),
}


def size(text):
    count, dim = text.split("x")
    return int(count), int(dim)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", help="a labelled data folder, for the FAISS part")
    parser.add_argument("--qdrant", metavar="URL", help="a server with gRPC on port 6334")
    parser.add_argument(
        "--server-pid", type=int, help="that server's process, to read its CPU time"
    )
    sizes = ["10000x384", "10000x1536", "10000x4096", "200000x1536", "1000000x384", "1000000x1536"]
    parser.add_argument("--server-sizes", nargs="*", type=size, default=list(map(size, sizes)))
    parser.add_argument("--memory-sizes", nargs="*", type=int, default=[200_000, 2_000_000])
    parser.add_argument("--grpc-port", type=int, default=6334, help="for the proxy and the client")
    parser.add_argument("--fronts-size", type=int, default=200_000)
    parser.add_argument("--fronts-codec", default="flat")
    parser.add_argument("--proxy-requests", type=int, default=1_000_000)
    options = parser.parse_args()
    for part in options.only:
        run, needs = PARTS[part]
        if missing := [name for name in needs if getattr(options, name) is None]:
            print(f"## {part}\n\nSkipped: it needs --{missing[0].replace('_', '-')}.\n")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            options.scratch, rows = Path(scratch), []
            for row in run(options):
                rows.append(row)
                print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
        print(f"## {part}\n\n{markdown(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
