"""Training a store's codec on what a transform gives."""

from dataclasses import replace

import numpy as np

from eigentrim.arrays import Floats, unit
from eigentrim.fitting.sample import Sample, pool_rows
from eigentrim.labels import LabeledQueries
from eigentrim.progress import Progress
from eigentrim.stores.codecs import Codec, Codecs, Coder, Training
from eigentrim.stores.protocols.sources import Source, sample_all
from eigentrim.transform import Transform

_TRAINING_VALUES = 16 << 20
ENOUGH_REAL_QUERIES = 50
_PROBE_QUERIES = 500
_QUERY_NOISE = 1.5


def _training_for(
    transform: Transform, documents: Floats, count: int, queries: Floats | None
) -> Training:
    """`documents` are projected already, and `queries` are not."""
    if len(documents) > (most := _TRAINING_VALUES // transform.k):
        documents = documents[np.random.default_rng(0).permutation(len(documents))[:most]]
    if transform.normalise and (usable := documents.any(axis=1)).any():
        documents = documents[usable]
    real = queries is not None and len(queries) >= ENOUGH_REAL_QUERIES
    if queries is not None and real:
        asked = transform.queries(queries[:: max(1, len(queries) // _PROBE_QUERIES)])
    elif not len(documents):
        asked = documents
    else:  # real queries lie further from their answers than one document does from the next
        rng = np.random.default_rng(0)
        noise = rng.standard_normal((_PROBE_QUERIES, transform.k), np.float32)
        asked = documents[rng.integers(len(documents), size=_PROBE_QUERIES)]
        asked = asked + _QUERY_NOISE * documents[:4096].std() * noise
        asked = unit(asked) if transform.normalise else asked
    return Training(documents, asked, count, transform.stored_metric, transform.normalise, not real)


def with_codec(
    transform: Transform, codec: Codec, codecs: Codecs, sample: Sample, queries: Floats | None
) -> tuple[Transform, Coder]:
    """Fold the codec's rotation into the transform, and train the codec."""
    documents, count = transform.documents(sample.documents), sample.source.count
    training = _training_for(transform, documents, count, queries)
    if (rotation := codecs.rotation(codec, training)) is not None:
        transform = replace(transform, matrix=transform.matrix @ rotation)
        training = _training_for(transform, documents @ rotation, count, queries)
    return transform, codecs.train(codec, training)


def coder_for(
    transform: Transform,
    codec: Codec,
    codecs: Codecs,
    source: Source,
    queries: LabeledQueries | None,
    progress: Progress,
) -> Coder:
    """Train a codec for a transform that must stay as it is."""
    progress("Training", 0, 0)
    size = pool_rows(source.dim) // 2 if codec.trained else 1
    rows = [transform.documents(b.vectors, b.ids) for b in sample_all(source, size)]
    documents = np.concatenate([np.zeros((0, transform.k), np.float32), *rows])
    vectors = None if queries is None else queries.vectors
    return codecs.train(codec, _training_for(transform, documents, source.count, vectors))
