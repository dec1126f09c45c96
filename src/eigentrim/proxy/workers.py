"""Starting the proxy: in this process, or in several that share its ports."""

import multiprocessing
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from eigentrim.errors import InputError, StoreError
from eigentrim.proxy.metrics import SHARED_FOLDER
from eigentrim.proxy.settings import Address, Settings
from eigentrim.proxy.worker import work

_POLL_SECONDS = 0.1


def serve(settings: Settings, ready: Callable[[], None]) -> None:
    """Returns after SIGTERM or Ctrl-C, once the requests under way have ended."""
    _require_free([settings.listen, settings.listen_grpc][: 2 if settings.server.grpc else 1])
    if settings.record:
        settings.record.expanduser().mkdir(0o700, parents=True, exist_ok=True)
    if settings.workers == 1:
        work(settings, ready)
        return
    if not hasattr(socket, "SO_REUSEPORT"):
        raise InputError("this system cannot share a port between processes; leave --workers out")
    with tempfile.TemporaryDirectory(prefix="eigentrim-") as counts:
        os.environ[SHARED_FOLDER] = counts
        _supervise(settings, ready)


def _require_free(addresses: list[Address]) -> None:
    """Workers share their ports, so they would not notice another proxy on them."""
    with ExitStack() as held:
        for address in addresses:
            try:
                family, *_, where = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
                held.enter_context(socket.create_server(where, family=family))
            except OSError as error:
                reason = str(error.strerror).partition(" (")[0]
                raise InputError(f"cannot listen on {address}: {reason}") from None


def _supervise(settings: Settings, ready: Callable[[], None]) -> None:
    context, stopping = multiprocessing.get_context("spawn"), []  # gRPC does not survive a fork
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.append(True))
    workers: list[BaseProcess] = []

    def start(count: int) -> None:
        events = [context.Event() for _ in range(count)]
        new = [context.Process(target=work, args=(settings, event.set)) for event in events]
        for worker in new:
            worker.start()
            workers.append(worker)
        for worker, event in zip(new, events, strict=True):
            while not (event.wait(_POLL_SECONDS) or stopping):
                if not worker.is_alive():
                    raise StoreError("a worker of the proxy failed to start")

    try:
        start(settings.workers)
        ready()
        while not stopping:
            wait([worker.sentinel for worker in workers], _POLL_SECONDS)
            workers[:] = [worker for worker in workers if worker.is_alive()]
            if not stopping:
                start(settings.workers - len(workers))
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
