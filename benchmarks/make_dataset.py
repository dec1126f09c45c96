"""Embed a BEIR data set into a benchmark folder.

python -m benchmarks.make_dataset BEIR_FOLDER MODEL OUT    (needs the sentence-transformers extra)
"""

import argparse
import json
from pathlib import Path

import numpy as np

from eigentrim.readers.qrels import read_qrels


def records(path):
    with path.open(encoding="utf-8") as lines:
        return {str(record["_id"]): record for record in map(json.loads, lines)}


def splits(folder):
    """A set with no training labels gives half of its test queries up for that."""
    test = read_qrels(folder / "qrels/test.tsv")
    for name in ("train", "dev"):
        if (path := folder / f"qrels/{name}.tsv").exists():
            return {"train": read_qrels(path), "test": test}
    names = np.random.default_rng(0).permutation(sorted(test)).tolist()
    return {"train": {q: test[q] for q in names[::2]}, "test": {q: test[q] for q in names[1::2]}}


def main():
    from sentence_transformers import SentenceTransformer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beir", type=Path)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--query-prefix", default="")
    parser.add_argument("--document-prefix", default="")
    parser.add_argument("--dtype", default="float32", help="bfloat16 is faster on some CPUs")
    options = parser.parse_args()
    model = SentenceTransformer(options.model, model_kwargs={"dtype": options.dtype})
    model.max_seq_length = 256

    def save(folder, vectors_name, ids_name, prefix, texts):
        folder.mkdir(parents=True, exist_ok=True)
        vectors = model.encode(
            [prefix + text for text in texts.values()], normalize_embeddings=True
        )
        np.save(folder / vectors_name, vectors.astype(np.float16))
        (folder / ids_name).write_text("".join(f"{name}\n" for name in texts))

    corpus, queries = (records(options.beir / f"{name}.jsonl") for name in ("corpus", "queries"))
    texts = {name: f"{r.get('title', '')} {r['text']}".strip() for name, r in corpus.items()}
    save(options.out, "docs.npy", "doc_ids.txt", options.document_prefix, texts)
    for split, qrels in splits(options.beir).items():
        texts = {name: queries[name]["text"] for name in qrels}
        save(options.out / split, "queries.npy", "query_ids.txt", options.query_prefix, texts)
        lines = (
            f"{q}\t{d}\t{grade:g}\n" for q, found in qrels.items() for d, grade in found.items()
        )
        (options.out / split / "qrels.tsv").write_text(
            "query-id\tcorpus-id\tscore\n" + "".join(lines)
        )


if __name__ == "__main__":
    main()
