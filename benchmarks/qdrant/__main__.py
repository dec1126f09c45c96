"""python -m benchmarks.qdrant EXPERIMENT DATA... --url URL --pid PID --storage DIR"""

import argparse
import sys

from benchmarks.common import DataSet, data_folders, markdown
from benchmarks.qdrant import bills, delivered, depth, rivals, surveying
from benchmarks.qdrant.server import Server

EXPERIMENTS = {
    "rivals": rivals,
    "bills": bills,
    "depth": depth,
    "delivered": delivered,
    "survey": surveying,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--url", default="http://127.0.0.1:6333")
    parser.add_argument("--grpc-port", type=int, default=6334)
    parser.add_argument("--pid", type=int, required=True, help="the server's, for its CPU time")
    parser.add_argument("--storage", required=True, help="the server's folder, for its files")
    options = parser.parse_args()
    server, run = Server(options), EXPERIMENTS[options.experiment].run
    for folder in data_folders(options.data):
        rows = []
        for row in run(server, DataSet(folder)):
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
        print(markdown(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
