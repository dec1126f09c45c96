"""python -m benchmarks.upkeep DATA... [--table retune|drift]"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import DataSet, data_folders, markdown
from benchmarks.upkeep import drifting, retuning

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="+", help="data folders, or folders of them")
parser.add_argument("--table", choices=["retune", "drift"], action="append")
parser.add_argument("--bytes", type=int, default=16)
parser.add_argument("--only", action="append", help="measure this set; others still lend vectors")
arguments = parser.parse_args()

folders = data_folders(arguments.data)
for table in arguments.table or ["retune", "drift"]:
    rows = []
    for folder in folders:
        if folder.name in (arguments.only or [folder.name]):
            with tempfile.TemporaryDirectory() as scratch:
                given = DataSet(folder), Path(scratch), arguments.bytes
                rows.append(
                    retuning.row(*given) if table == "retune" else drifting.row(*given, folders)
                )
    print(f"## {table}\n\n{markdown(rows)}\n", flush=True)
