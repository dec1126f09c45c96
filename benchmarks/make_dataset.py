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


def cut_down(texts, labels, documents, queries):
    """So many queries of each split, every document that they need, and others up to a number."""
    rng = np.random.default_rng(0)
    labels = {
        split: {q: qrels[q] for q in sorted(rng.permutation(sorted(qrels))[:most].tolist())}
        for (split, qrels), most in zip(labels.items(), queries, strict=True)
    }
    needed = {name for qrels in labels.values() for found in qrels.values() for name in found}
    others = rng.permutation(sorted(texts.keys() - needed)).tolist()
    kept = needed.union(others[: max(0, (documents or len(texts)) - len(needed))])
    return {name: text for name, text in texts.items() if name in kept}, labels


def main():
    from sentence_transformers import SentenceTransformer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("beir", type=Path)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--query-prefix", default="")
    parser.add_argument("--document-prefix", default="")
    parser.add_argument("--dtype", default="float32", help="bfloat16 is faster on some CPUs")
    parser.add_argument("--documents", type=int, help="keep so many, for a slow encoder")
    parser.add_argument("--queries", type=int, nargs=2, default=(None, None), help="train, test")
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
    texts, labels = cut_down(texts, splits(options.beir), options.documents, options.queries)
    save(options.out, "docs.npy", "doc_ids.txt", options.document_prefix, texts)
    for split, qrels in labels.items():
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
