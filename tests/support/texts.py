"""A stand-in encoder, which maps each text to a vector of its own."""

import zlib

from tests.support.data import embeddings

TEXTS = [f"text number {n}" for n in range(120)]


def dense(text):
    return embeddings(1, seed=zlib.crc32(text.encode()))[0].tolist()


def sparse(text):
    indices = sorted({zlib.crc32(word.encode()) % 100_000 for word in text.split()})
    return indices, [1.0] * len(indices)
