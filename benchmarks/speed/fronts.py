"""Querying through the proxy and the drop-in client, on a Qdrant server on this machine."""

import asyncio
import http.client
import json
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, product
from urllib.parse import urlsplit

import grpc as transport
import numpy as np
import psutil
from qdrant_client import AsyncQdrantClient, QdrantClient, grpc, models
from qdrant_client.conversions.conversion import RestToGrpc

from benchmarks.speed.server import connected, load, settle
from benchmarks.speed.tools import synthetic, synthetic_blocks
from eigentrim import AsyncCompressedQdrantClient, CompressedCollection, CompressedQdrantClient
from eigentrim.arrays import unit
from eigentrim.client.direct import Direct

DOCS, SMALL, DIM, K = "benchmark_fronts_docs", "benchmark_fronts_small", 1536, 256
_QUERIES, _ROUNDS, _CALLERS, _SECONDS = 500, 4, 8, 2.0
_NGINX = """daemon off; user nobody nogroup; pid nginx.pid; error_log stderr error; events {{}}
http {{ access_log off; client_body_temp_path b; proxy_temp_path p; client_body_buffer_size 1m;
  keepalive_requests 1000000; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  upstream rest {{ server {rest}; keepalive 16; }}  upstream rpc {{ server {rpc}; keepalive 16; }}
  server {{ listen 127.0.0.1:{0}; location / {{ proxy_pass http://rest; proxy_http_version 1.1;
    proxy_set_header Connection ""; }} }}
  server {{ listen 127.0.0.1:{1}; http2 on; location / {{ grpc_pass grpc://rpc; }} }} }}"""


def _prepared(options):
    """Queries, each a noisy copy of the point with its number. Indexing takes many minutes, so
    the two collections are kept for the next run."""
    client, count = connected(options, prefer_grpc=True), options.fronts_size
    queries = unit(next(synthetic_blocks(count, DIM))[:1500] + 1.4 * synthetic(1500, DIM, seed=1))
    if not client.collection_exists(DOCS):
        load(client, DOCS, count, DIM)
        indexed = models.OptimizersConfigDiff(indexing_threshold=10_000)
        client.update_collection(DOCS, optimizers_config=indexed)
    if not client.collection_exists(SMALL):
        CompressedCollection.migrate(
            (client, DOCS),
            (client, SMALL),
            k=K,
            codec=options.fronts_codec,
            queries=queries[_QUERIES:],
        ).close()
    for name in (DOCS, SMALL):
        settle(client, name)
    return queries[:_QUERIES]


def _translated(options, method, calls):
    """Each call's arguments as the drop-in client would send them."""
    sent, client, direct = [], CompressedQdrantClient(connected(options)), Direct.query
    Direct.query = lambda _, method, arguments: sent.append(arguments)
    try:
        for call in calls:
            getattr(client, method)(SMALL, **call)
    finally:
        Direct.query = direct
    return sent


def _port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command, ports):
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        for port in ports:
            while socket.socket().connect_ex(("127.0.0.1", port)) and process.poll() is None:
                time.sleep(0.1)
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def _serve(options, ports):
    listening = "--listen", f"127.0.0.1:{ports[0]}", "--listen-grpc", f"127.0.0.1:{ports[1]}"
    behind = options.qdrant, "--grpc-port", str(options.grpc_port)
    return _running([sys.executable, "-m", "eigentrim", "serve", *behind, *listening], ports)


def _requests(api, name, searches):
    """Encoded beforehand, so that the load costs the shared cores little."""
    if api == "gRPC":
        return [RestToGrpc.convert_query_request(s, name).SerializeToString() for s in searches]
    bodies = [search.model_dump_json(exclude_none=True).encode() for search in searches]
    head = "POST /collections/{}/points/query HTTP/1.1\r\nHost: q\r\nContent-Length: {}\r\n"
    return [
        f"{head.format(name, len(body))}Content-Type: application/json\r\n\r\n".encode() + body
        for body in bodies
    ]


def _caller(api, ports):
    if api == "gRPC":
        plain = [("grpc.compression_enabled_algorithms_bitset", 1)]
        channel = transport.insecure_channel(f"127.0.0.1:{ports[1]}", plain)
        return channel.unary_unary("/qdrant.Points/Query")
    connection = socket.create_connection(("127.0.0.1", ports[0]))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    replies = connection.makefile("rb")

    def call(request):
        connection.sendall(request)
        assert b" 200 " in replies.readline()
        headers = dict(line.lower().split(b":", 1) for line in iter(replies.readline, b"\r\n"))
        return replies.read(int(headers[b"content-length"]))

    return call


def _first_id(api, reply):
    if api == "gRPC":
        return grpc.QueryResponse.FromString(reply).result[0].id.num
    return json.loads(reply)["result"]["points"][0]["id"]


def _latency(api, ports, requests):
    call, times, found = _caller(api, ports), [], 0
    for number, request in enumerate(requests):
        started = time.perf_counter()
        reply = call(request)
        times.append(time.perf_counter() - started)
        found += _first_id(api, reply) == number
    return 1e6 * np.median(times), found / len(requests)


def _throughput(api, ports, requests):
    def run(first):
        call, done = _caller(api, ports), 0
        for request in islice(cycle(requests), first, None):
            if time.perf_counter() > end:
                return done
            call(request)
            done += 1
        return done

    end = time.perf_counter() + _SECONDS
    with ThreadPoolExecutor(_CALLERS) as pool:
        return sum(pool.map(run, range(0, len(requests), len(requests) // _CALLERS + 1))) / _SECONDS


def proxy(options):
    queries = _prepared(options).tolist()
    originals = [
        models.QueryRequest(query={"nearest": q}, limit=10, with_payload=True) for q in queries
    ]
    calls = _translated(options, "query_batch_points", [{"requests": originals}])
    direct = urlsplit(options.qdrant).port, options.grpc_port
    ours, passing = (_port(), _port()), (_port(), _port())
    ways = {
        "uncompressed, straight": (direct, DOCS, originals),
        "compressed, through the proxy": (ours, SMALL, originals),
        "projected already, straight": (direct, SMALL, calls[0]["requests"]),
    }
    with ExitStack() as stack:
        process = stack.enter_context(_serve(options, ours))
        if shutil.which("nginx"):
            servers = {"rest": f"127.0.0.1:{direct[0]}", "rpc": f"127.0.0.1:{direct[1]}"}
            (options.scratch / "nginx.conf").write_text(_NGINX.format(*passing, **servers))
            command = ["nginx", "-e", "stderr", "-p", options.scratch, "-c", "nginx.conf"]
            stack.enter_context(_running(command, passing))
            ways["projected already, through nginx"] = (passing, SMALL, calls[0]["requests"])
        for api in ("REST", "gRPC"):
            sent = {way: (ports, _requests(api, *rest)) for way, (ports, *rest) in ways.items()}
            rounds = [
                [(*_latency(api, *to), _throughput(api, *to)) for to in sent.values()]
                for _ in range(_ROUNDS)
            ]
            before = sum(process.cpu_times()[:2])
            _latency(api, *(through := sent["compressed, through the proxy"]))
            cpu = 1e6 * (sum(process.cpu_times()[:2]) - before) / len(through[1])
            figures = np.median(rounds[1:], axis=0)
            for way, (latency, found, rate) in zip(ways, figures, strict=True):
                yield {
                    "API": api,
                    "query": way,
                    "median µs": round(latency),
                    "speed-up": figures[0, 0] / latency,
                    "a second": round(rate),
                    "rate ratio": rate / figures[0, 2],
                    "own point first": found,
                    "proxy CPU µs": round(cpu) if "proxy" in way else "",
                }


def proxy_memory(options):
    """Over many queries, half of them by each API, and then the download of a snapshot."""
    searches = [
        models.QueryRequest(query={"nearest": q}, limit=10, params={"hnsw_ef": 10})
        for q in _prepared(options).tolist()
    ]
    ports, client, step = (_port(), _port()), connected(options), options.proxy_requests // 10
    with _serve(options, ports) as process:
        sent = [(_caller(api, ports), _requests(api, SMALL, searches)) for api in ("REST", "gRPC")]

        def run(side):
            for request in islice(cycle(side[1]), step // 2):
                side[0](request)

        for done in range(step, 11 * step, step):
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(run, sent))
            yield {"after": f"{done:,} queries", "MB": process.memory_info().rss >> 20}
        snapshot = client.create_snapshot(DOCS)
        download, peak = http.client.HTTPConnection("127.0.0.1", ports[0]), 0
        download.request("GET", f"/collections/{DOCS}/snapshots/{snapshot.name}")
        reply = download.getresponse()
        while reply.read(1 << 22):
            peak = max(peak, process.memory_info().rss >> 20)
        client.delete_snapshot(DOCS, snapshot.name)
        yield {"after": f"the peak in a download of {snapshot.size / 1e9:.1f} GB", "MB": peak}


def _kinds(a, b):
    some = models.Filter(must=[models.FieldCondition(key="tags", match={"value": "a"})])
    stages = [models.Prefetch(query=a, limit=20), models.Prefetch(query=b, limit=20)]
    pair = models.ContextPair(positive=b, negative=3)
    return {
        "nearest": ("query_points", {"query": a}),
        "filter and threshold": (
            "query_points",
            {"query": models.NearestQuery(nearest=a), "query_filter": some, "score_threshold": 0.1},
        ),
        "by id": ("query_points", {"query": 7}),
        "recommend": (
            "query_points",
            {"query": models.RecommendQuery(recommend={"positive": [a, 3]})},
        ),
        "discover": (
            "query_points",
            {"query": models.DiscoverQuery(discover={"target": a, "context": [pair]})},
        ),
        "fusion of two": (
            "query_points",
            {"prefetch": stages, "query": models.FusionQuery(fusion="rrf")},
        ),
        "groups": ("query_points_groups", {"query": a, "group_by": "n", "group_size": 1}),
        "batch of four": (
            "query_batch_points",
            {
                "requests": [
                    models.QueryRequest(query=q, limit=10, with_payload=True) for q in (a, b, a, b)
                ]
            },
        ),
        "with vectors": ("query_points", {"query": a, "with_vectors": True}),
    }


def client(options):
    queries = _prepared(options).tolist()[:200]
    kinds = [_kinds(a, b) for a, b in zip(queries, queries[::-1], strict=True)]
    for kind, (method, _) in kinds[0].items():
        calls = [one[kind][1] for one in kinds]
        pairs = list(zip(calls, _translated(options, method, calls), strict=True))
        added = {
            f"{style} {api}": f"{asyncio.run(_added(options, api, style, method, pairs)):.1%}"
            for style, api in product(("sync", "async"), ("REST", "gRPC"))
        }
        yield {"query": kind, **added}


async def _added(options, api, style, method, pairs):
    """The median time through the wrapper, over that of the same call projected already."""
    classes = (QdrantClient, CompressedQdrantClient)
    if style == "async":
        classes = (AsyncQdrantClient, AsyncCompressedQdrantClient)
    plain = connected(options, classes[0], prefer_grpc=api == "gRPC")
    wrapped, times = classes[1](plain), np.empty((len(pairs), 2))
    for at, (original, projected) in enumerate(pairs):
        calls = (wrapped, {"collection_name": SMALL, **original}), (plain, projected)
        for side in (at % 2, 1 - at % 2):  # the second call finds the server's caches warm
            started = time.perf_counter()
            reply = getattr(calls[side][0], method)(**calls[side][1])
            if style == "async":
                await reply
            times[at, side] = time.perf_counter() - started
    ours, theirs = np.mean([np.median(times[at::2], axis=0) for at in (0, 1)], axis=0)
    return ours / theirs - 1
