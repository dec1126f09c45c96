"""The optional encoders that embed query texts."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from eigentrim.errors import InputError, require_extra

Embed = Callable[[list[str]], Any]
"""Takes texts, and returns one vector for each."""


def load_encoder(model: str) -> Embed:
    """Load a model by name or from a folder, with FastEmbed or else sentence-transformers."""
    try:
        if find_spec("fastembed"):
            from fastembed import TextEmbedding

            if model in {known["model"] for known in TextEmbedding.list_supported_models()}:
                light = TextEmbedding(model)
                return lambda queries: list(light.query_embed(queries))
        module = require_extra("sentence_transformers", "sentence-transformers")
        encode: Embed = module.SentenceTransformer(model).encode_query
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {model!r}: {error}") from error
    return encode
