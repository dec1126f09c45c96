"""Carrying a collection's configuration over, and checking that it was."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from qdrant_client import models

from eigentrim.scores import Metric
from eigentrim.stores.batch import ShardKey
from eigentrim.stores.qdrant.connection import Connection

METRICS: dict[models.Distance, Metric] = {
    models.Distance.COSINE: "cosine",
    models.Distance.DOT: "dot",
    models.Distance.EUCLID: "euclid",
}
DISTANCES = {metric: distance for distance, metric in METRICS.items()}
DEFAULT_INDEXING = models.OptimizersConfigDiff(indexing_threshold=10_000)
_SECTIONS: dict[str, tuple[str, type[BaseModel]]] = {
    "strict_mode_config": ("strict_mode_config", models.StrictModeConfigOutput),
    "hnsw_config": ("hnsw_config", models.HnswConfig),
    "optimizer_config": ("optimizers_config", models.OptimizersConfig),
}
_AFTER_CREATION = {"read_fan_out_factor", "read_fan_out_delay_ms"}


def dense_vectors(info: models.CollectionInfo) -> dict[str, models.VectorParams]:
    vectors = info.config.params.vectors or {}
    return dict(vectors) if isinstance(vectors, dict) else {"": vectors}


def strict_mode(info: models.CollectionInfo) -> models.StrictModeConfigOutput | None:
    """Its limits, if they are in force."""
    strict = info.config.strict_mode_config
    return strict if strict and strict.enabled else None


def other_vectors(info: models.CollectionInfo, *left_out: str) -> dict[str, models.VectorParams]:
    """The collection's quantisation moves onto these, so that it spares the compressed vector."""
    shared = info.config.quantization_config
    return {
        name: params.model_copy(
            update={"quantization_config": params.quantization_config or shared}
        )
        for name, params in dense_vectors(info).items()
        if name not in left_out
    }


def shard_keys(
    connection: Connection, name: str, info: models.CollectionInfo
) -> dict[ShardKey, tuple[int, int]]:
    """Each custom shard key with its shard and replica counts; {None: ...} if there are none."""
    if info.config.params.sharding_method != models.ShardingMethod.CUSTOM:
        return {None: (0, 0)}
    cluster = connection.call(connection.client.collection_cluster_info, name)
    replicas: dict[ShardKey, list[int]] = {}
    shards: list[Any] = [*cluster.local_shards, *cluster.remote_shards]
    for shard in shards:
        replicas.setdefault(shard.shard_key, []).append(shard.shard_id)
    return {key: (len(set(ids)), len(ids) // len(set(ids))) for key, ids in replicas.items()}


def _set(model: BaseModel | None) -> dict[str, Any]:
    return {name: value for name, value in model or () if value is not None}


def creation(info: models.CollectionInfo) -> dict[str, Any]:
    """`create_collection`'s arguments, apart from the dense vectors and the metadata."""
    config = info.config
    arguments = {k: v for k, v in _set(config.params).items() if k not in _AFTER_CREATION}
    arguments.pop("vectors", None)
    arguments["sparse_vectors_config"] = arguments.pop("sparse_vectors", None)
    if strategy := getattr(config, "rescoring_strategy", None):
        arguments["rescoring_strategy"] = strategy
    return {
        **arguments,
        "hnsw_config": models.HnswConfigDiff(**_set(config.hnsw_config)),
        "wal_config": models.WalConfigDiff(**_set(config.wal_config)),
        "optimizers_config": final(info)["optimizers_config"],
    }


def final(info: models.CollectionInfo) -> dict[str, Any]:
    """`update_collection`'s arguments that give a loaded target the source's settings."""
    config = info.config
    optimizers = _set(DEFAULT_INDEXING) | _set(config.optimizer_config)
    strict = config.strict_mode_config.model_dump() if config.strict_mode_config else {}
    changeable = models.CollectionParamsDiff.model_fields
    params = {k: v for k, v in _set(config.params).items() if k in changeable}
    return {
        "optimizers_config": models.OptimizersConfigDiff(**optimizers),
        "hnsw_config": models.HnswConfigDiff(**_set(config.hnsw_config)),
        "strict_mode_config": models.StrictModeConfig.model_validate(strict or {"enabled": False}),
        "collection_params": models.CollectionParamsDiff(**params),
    }


def newer(connection: Connection, name: str) -> dict[str, Any]:
    """The settings that qdrant-client's models lack, and so drop, as the body of an update."""
    if connection.embedded:
        return {}
    config, found = connection.json("GET", "collections", name).get("config", {}), {}
    for section, (member, model) in _SECTIONS.items():
        given = config.get(section) or {}
        known = model.model_validate(given).model_dump(mode="json") if given else {}
        lost = {
            key: v
            for key, v in given.items()
            if dict(flattened(v)) != dict(flattened(known.get(key)))
        }
        found[member] = lost
    return {member: lost for member, lost in found.items() if lost}


def relaxed(strict_mode: bool) -> dict[str, Any]:
    """While loading, building the graph would be wasted work, and quotas are for applications."""
    return {
        "optimizers_config": models.OptimizersConfigDiff(indexing_threshold=0),
        "strict_mode_config": models.StrictModeConfig(enabled=False) if strict_mode else None,
    }


def payload_indexes(info: models.CollectionInfo) -> dict[str, Any]:
    return {field: index.params or index.data_type for field, index in info.payload_schema.items()}


def user_metadata(info: models.CollectionInfo) -> dict[str, Any]:
    return {k: v for k, v in (info.config.metadata or {}).items() if not k.startswith("eigentrim")}


def comparable(
    info: models.CollectionInfo, keys: dict[ShardKey, tuple[int, int]], *compressed: str
) -> dict[str, Any]:
    """Every setting that source and target should share, by its dotted name."""
    return dict(
        flattened(
            {
                **creation(info),
                **final(info),
                "collection_params": {n: getattr(info.config.params, n) for n in _AFTER_CREATION},
                "vectors": other_vectors(info, *compressed),
                "payload index": payload_indexes(info),
                "shards of key": {repr(key): shards for key, (shards, _) in keys.items()},
                "metadata": user_metadata(info),
            }
        )
    )


def flattened(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json")
    if isinstance(value, dict):
        for name, member in value.items():
            yield from flattened(member, f"{path}.{name}" if path else name)
    elif value is not None:
        yield path, getattr(value, "value", value)
