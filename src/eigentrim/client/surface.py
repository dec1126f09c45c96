"""Every public member of qdrant-client, classified. Anything that is not listed is refused."""

READS = frozenset(
    {
        "count",
        "facet",
        "query_batch_points",
        "query_points",
        "query_points_groups",
        "retrieve",
        "scroll",
        "search_matrix_offsets",
        "search_matrix_pairs",
    }
)
WRITES = frozenset(
    {
        "batch_update_points",
        "clear_payload",
        "delete",
        "delete_payload",
        "delete_vectors",
        "overwrite_payload",
        "set_payload",
        "update_vectors",
        "upsert",
    }
)
UPLOADS = frozenset({"upload_collection", "upload_points"})
SCHEMA_CHANGES = frozenset(
    {
        "create_payload_index",
        "create_shard_key",
        "create_vector_name",
        "delete_payload_index",
        "delete_shard_key",
        "delete_vector_name",
        "update_collection",
    }
)
LIFECYCLE = frozenset(
    {
        "create_collection",
        "delete_collection",
        "get_collection",
        "migrate",
        "recover_shard_snapshot",
        "recover_snapshot",
        "recreate_collection",
        "update_collection_aliases",
    }
)
UNTOUCHED = frozenset(
    {
        "DEFAULT_BATCH_SIZE",
        "cluster_collection_update",
        "cluster_status",
        "cluster_telemetry",
        "collection_cluster_info",
        "collection_exists",
        "create_full_snapshot",
        "create_shard_snapshot",
        "create_snapshot",
        "delete_full_snapshot",
        "delete_shard_snapshot",
        "delete_snapshot",
        "get_aliases",
        "get_collection_aliases",
        "get_collections",
        "get_embedding_size",
        "get_optimizations",
        "get_shared_indexing",
        "info",
        "init_options",
        "list_full_snapshots",
        "list_image_models",
        "list_late_interaction_multimodal_models",
        "list_late_interaction_text_models",
        "list_shard_keys",
        "list_shard_snapshots",
        "list_snapshots",
        "list_sparse_models",
        "list_text_models",
        "recover_current_peer",
        "remove_peer",
        "update_shared_indexing",
    }
)
RAW = frozenset({"grpc_collections", "grpc_points", "http"})
"""These would bypass the translation."""

CLASSIFIED = READS | WRITES | UPLOADS | SCHEMA_CHANGES | LIFECYCLE | UNTOUCHED | RAW | {"close"}

VECTOR_QUERIES = frozenset(
    {"ContextQuery", "DiscoverQuery", "NearestQuery", "RecommendQuery", "RelevanceFeedbackQuery"}
)
OTHER_QUERIES = frozenset(
    {
        "DbsfQuery",
        "FormulaQuery",
        "FusionQuery",
        "OrderByQuery",
        "RrfQuery",
        "SampleQuery",
        "TextQuery",
    }
)
