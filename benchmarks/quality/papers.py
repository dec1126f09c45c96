"""The papers' experiments: methods by k, SpecTemp against a searched γ, RRC's ablations, codecs."""

import tempfile

from eigentrim import CompressedCollection, sweep

COLUMNS = {
    "prefix": "prefix",
    "random": "random",
    "pca": "PCA",
    "whitening": "whitening",
    "spectemp": "SpecTemp (γ)",
    "oracle": "best γ on test",
    "spectemp+rrc": "+ RRC",
    "rrc-support": "support only",
    "rrc-direct": "direct ê",
    "rrc-shrunken": "shrunken",
}
GAMMA_DIGITS = {"spectemp": 4, "oracle": 1}


def methods(data, options):
    sizes = (data.dim // 2, data.dim // 3, data.dim // 6)
    found = sweep(
        data.documents, sizes, ids=data.ids, queries=data.test, train=data.train, method=COLUMNS
    )

    def shown(cell):
        if digits := GAMMA_DIGITS.get(cell.method):
            return f"{100 * cell.score:.2f} ({cell.gamma:.{digits}f})"
        return 100 * cell.score

    return [
        {"k": k, **{title: shown(found.cell(name, k)) for name, title in COLUMNS.items()}}
        for k in sizes
    ]


def codecs(data, options):
    """SpecTemp at a third of the dimensions, in real FAISS indexes with default settings."""
    row = {}
    for codec in ("flat", "fp16", "sq8", "sq4", "binary", "ivfpq", "opq", "fastscan"):
        with (
            tempfile.TemporaryDirectory() as folder,
            CompressedCollection.migrate(
                data.documents,
                f"faiss:{folder}",
                ids=data.ids,
                k=data.dim // 3,
                method="spectemp",
                codec=codec,
            ) as docs,
        ):
            row[codec] = f"{data.ndcg_in(docs).mean():.2f} ({docs.info()['bytes_per_vector']})"
    return [row]
