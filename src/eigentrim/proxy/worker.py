"""One process of the proxy: both listeners, until it is told to stop."""

import asyncio
import logging
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import grpc
from aiohttp import web
from threadpoolctl import threadpool_limits

from eigentrim.proxy.grpc import GrpcFront
from eigentrim.proxy.relay import Relay
from eigentrim.proxy.rest import RestFront
from eigentrim.proxy.settings import DRAIN_SECONDS, STALL_SECONDS, Settings
from eigentrim.proxy.translating import Translating
from eigentrim.recording import Recorder
from eigentrim.translation.queries import Options

_BACKLOG = 2048
_MOST_HEADER_BYTES = 1 << 16
_TLS_CLOSE_SECONDS = 2.0
"""A connection that idles in a client's pool never answers the end of TLS."""


def work(settings: Settings, ready: Callable[[], None]) -> None:
    for noisy in ("aiohttp.server", "aiohttp.web", "grpc._cython.cygrpc", "asyncio"):
        logging.getLogger(noisy).disabled = True  # they quote bad requests, headers and all
    threadpool_limits(1)  # a query's product is too small to share out
    if sys.platform == "win32":
        asyncio.run(_until_stopped(settings, ready))
    else:
        import uvloop

        uvloop.run(_until_stopped(settings, ready))


async def _until_stopped(settings: Settings, ready: Callable[[], None]) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    if sys.platform != "win32" and (parent := multiprocessing.parent_process()):

        def orphaned() -> None:
            loop.remove_reader(parent.sentinel)
            stop.set()

        loop.add_reader(parent.sentinel, orphaned)
    async with AsyncExitStack() as stack:
        await serving(settings, stack)
        ready()
        await stop.wait()


async def serving(settings: Settings, stack: AsyncExitStack) -> None:
    """Start listening. Leaving `stack` stops that, and then lets requests under way finish."""
    recorder = None if settings.record is None else Recorder(settings.record)
    relay = Relay(settings.server)
    if recorder:
        stack.callback(recorder.close)
    stack.push_async_callback(relay.close)
    translating = Translating(relay, Options(settings.native, settings.oversampling, recorder))
    stops: list[Callable[[], Any]] = []

    async def drain() -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        await asyncio.gather(*(stop() for stop in stops))
        await translating.drain(deadline - time.monotonic())

    front = settings.server.grpc and GrpcFront(settings.server, settings.server.grpc, translating)
    if front:
        stack.push_async_callback(front.channel.close)
    stack.push_async_callback(drain)
    stops.append(await _rest(settings, RestFront(relay, translating, settings.most_body)))
    if front:
        stops.append(await _grpc(settings, front))


async def _rest(settings: Settings, front: RestFront) -> Callable[[], Any]:
    server = web.Server(
        front,
        handler_cancellation=True,
        access_log=None,
        keepalive_timeout=STALL_SECONDS,
        max_line_size=_MOST_HEADER_BYTES,
        max_field_size=_MOST_HEADER_BYTES,  # a JWT may name many collections
    )
    shared, tls = settings.workers > 1, settings.tls()
    listener = await asyncio.get_running_loop().create_server(
        server, *settings.listen, ssl=tls, reuse_port=shared, backlog=_BACKLOG
    )
    if sys.platform == "linux":  # only the kernel knows whether a client still takes its reply
        for one in listener.sockets:
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * STALL_SECONDS))
    flushed = asyncio.create_task(listener.wait_closed())  # begun after close(), it would not wait

    async def stop() -> None:
        listener.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await front.finish_reading()  # the library reads nothing more once it shuts down
                server.pre_shutdown()
                await server.shutdown()
                await asyncio.wait([flushed], timeout=_TLS_CLOSE_SECONDS if tls else None)

    return stop


async def _grpc(settings: Settings, front: GrpcFront) -> Callable[[], Any]:
    options = {
        "grpc.max_receive_message_length": settings.most_body,
        "grpc.so_reuseport": int(settings.workers > 1),
        "grpc.keepalive_time_ms": int(1000 * STALL_SECONDS),  # which finds a client that vanished
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_ping_strikes": 0,  # Qdrant lets clients ping as often as they like
        "grpc.max_metadata_size": _MOST_HEADER_BYTES,
    }
    server = grpc.aio.server(handlers=[front], options=list(options.items()))
    if settings.key and settings.certificate:
        pair = settings.key.read_bytes(), settings.certificate.read_bytes()
        server.add_secure_port(str(settings.listen_grpc), grpc.ssl_server_credentials([pair]))
    else:
        server.add_insecure_port(str(settings.listen_grpc))
    await server.start()
    return lambda: server.stop(DRAIN_SECONDS)
