"""Cut the demo's sample out of a WordNet data folder: python scripts/cut_demo_sample.py FOLDER."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

DOCUMENTS = 5600
QUERIES = {"train": 1200, "test": 300}


def by_id(path):
    return {row["_id"]: row for row in map(json.loads, path.read_text().splitlines())}


def main(folder):
    out = Path(__file__).parents[1] / "src/eigentrim/demo"
    rng = np.random.default_rng(0)
    row_of = {name: row for row, name in enumerate((folder / "doc_ids.txt").read_text().split())}
    sentences, senses = by_id(folder / "queries.jsonl"), by_id(folder / "corpus.jsonl")
    arrays, answers = {}, {}
    for split, count in QUERIES.items():
        names = (folder / split / "query_ids.txt").read_text().split()[:count]
        judged = {name: [] for name in names}
        for line in (folder / split / "qrels.tsv").read_text().splitlines()[1:]:
            query, document, _ = line.split("\t")
            judged.get(query, []).append(document)
        arrays[split] = np.load(folder / split / "queries.npy")[:count]
        answers[split] = [(sentences[name]["text"], judged[name]) for name in names]
    needed = [document for pairs in answers.values() for _, found in pairs for document in found]
    chosen = sorted(list(dict.fromkeys([*needed, *rng.permutation(list(row_of))]))[:DOCUMENTS])
    point_of = {name: point for point, name in enumerate(chosen)}
    texts = {
        "documents": [{"title": senses[n]["title"], "text": senses[n]["text"]} for n in chosen],
        **{
            split: [
                {"text": text, "relevant": [point_of[n] for n in found]} for text, found in pairs
            ]
            for split, pairs in answers.items()
        },
    }
    arrays["documents"] = np.load(folder / "docs.npy")[[row_of[name] for name in chosen]]
    np.savez_compressed(out / "wordnet.npz", texts=np.array(json.dumps(texts).encode()), **arrays)
    shutil.copyfile(folder / "LICENSE.txt", out / "WORDNET_LICENSE.txt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
