"""python -m benchmarks.quality DATA... --out FOLDER [--only PART...]

Each part's result for each set is kept in FOLDER, so a run that is cut off goes on from there.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.common import DataSet, data_folders
from benchmarks.quality import defaults, grids, papers, stock, tables

PARTS = {
    "stock": stock.run,
    "grids": grids.run,
    "budgets": defaults.budgets,
    "auto": defaults.auto,
    "promises": defaults.promises,
    "thresholds": defaults.thresholds,
    "methods": papers.methods,
    "codecs": papers.codecs,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="data folders, or folders of them")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--peer-bytes", nargs="+", type=int, default=stock.BUDGETS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results, uncompressed = {part: {} for part in PARTS}, {}
    for folder in data_folders(options.data):
        data = DataSet(folder)
        uncompressed[data.name] = float(data.uncompressed.mean())
        for part, run in PARTS.items():
            kept = options.out / f"{data.name}.{part}.json"
            if part in options.only and not kept.exists():
                print(data.name, part, file=sys.stderr, flush=True)
                kept.write_text(json.dumps(run(data, options)))
            if kept.exists():
                results[part][data.name] = json.loads(kept.read_text())
    print(tables.render(results, uncompressed))
    tables.draw(results, uncompressed, options.out / "quality-per-byte.svg")


if __name__ == "__main__":
    main()
