"""Prometheus metrics. They need no key, so they name no collection."""

import os
from functools import cache
from typing import Any

import prometheus_client
from prometheus_client import Counter, Histogram, multiprocess

PATH = "/eigentrim/metrics"
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""Where several workers keep their counts. The library reads it when it is imported."""

_REGISTRY = prometheus_client.CollectorRegistry()
_REQUESTS = Counter(
    "eigentrim_requests", "Requests answered.", ["api", "operation", "status"], registry=_REGISTRY
)
_ADDED = Histogram(
    "eigentrim_added_seconds",
    "A request's time in the proxy, less that of its own first round trip to Qdrant.",
    ["api", "operation"],
    buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1, 5),
    registry=_REGISTRY,
)
RELOADS = Counter("eigentrim_reloads", "Layouts read from Qdrant.", registry=_REGISTRY)
MIRROR_FAILURES = Counter(
    "eigentrim_mirror_failures", "Writes that reached one side of a mirror.", registry=_REGISTRY
)


@cache
def _labelled(metric: Any, *labels: str) -> Any:
    return metric.labels(*labels)


def answered(api: str, operation: str, status: object, added: float | None) -> None:
    _labelled(_REQUESTS, api, operation, str(status)).inc()
    if added is not None:
        _labelled(_ADDED, api, operation).observe(added)


def page() -> tuple[bytes, str]:
    registry = _REGISTRY
    if SHARED_FOLDER in os.environ:
        registry = prometheus_client.CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return prometheus_client.generate_latest(registry), prometheus_client.CONTENT_TYPE_LATEST
