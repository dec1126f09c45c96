"""Running one task over many slices: in this process's threads, or on a Ray cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from eigentrim.errors import EigentrimError, InputError, StoreError, require_extra

Step = Callable[[int, Any], None]
"""A task calls this after each batch, with the batch's size and what is left of its slice."""
type Task[C, S, T] = Callable[[C, S, Step], T]
Report = Callable[[int, int, Any], None]
"""Receives each step, after the number of its slice."""

_STOP_SECONDS = 10
_RAY_RETRIES = 5


class Executor(Protocol):
    workers: int
    remote: bool

    def map[C, S, T](
        self, task: Task[C, S, T], context: C, parts: Sequence[S], report: Report
    ) -> list[T]:
        """Tasks must be safe to repeat. Each holds one batch at a time, which bounds memory."""


class _Stopped(Exception):
    pass


class Threads:
    """With no workers, tasks run in the calling thread."""

    remote = False

    def __init__(self, workers: int = 0) -> None:
        self.workers = workers

    def map[C, S, T](
        self, task: Task[C, S, T], context: C, parts: Sequence[S], report: Report
    ) -> list[T]:
        stop, reporting = threading.Event(), threading.Lock()

        def run(number: int) -> T:
            def step(size: int, rest: Any) -> None:
                with reporting:
                    report(number, size, rest)
                if stop.is_set():
                    raise _Stopped

            return task(context, parts[number], step)

        if not self.workers:
            return [run(number) for number in range(len(parts))]
        pool = ThreadPoolExecutor(self.workers)
        # The slices are the parallelism; idle BLAS threads would only spin beside them.
        with threadpool_limits(1, "blas") if self.workers > 1 else nullcontext():
            futures = [pool.submit(run, number) for number in range(len(parts))]
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
                return [future.result() for future in futures]
            finally:
                stop.set()
                pool.shutdown(wait=False, cancel_futures=True)
                wait([future for future in futures if not future.cancelled()], _STOP_SECONDS)


class Ray:
    """Ray places the tasks, and repeats those whose worker dies."""

    remote = True

    def __init__(self, address: str) -> None:
        if address in ("", "local"):  # Ray would fork its servers, which gRPC's threads can abort
            raise InputError("give the address of a running Ray cluster; see `ray start --head`")
        self._ray = ray = require_extra("ray", "ray")
        try:
            ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, ValueError) as error:
            raise InputError(f"cannot reach a Ray cluster at {address}: {error}") from error
        self.workers = max(1, int(ray.cluster_resources().get("CPU", 1)))

    def map[C, S, T](
        self, task: Task[C, S, T], context: C, parts: Sequence[S], report: Report
    ) -> list[T]:
        ray, results = self._ray, {}
        run, shared = ray.remote(max_retries=_RAY_RETRIES)(_whole_slice), ray.put(context)
        running = {run.remote(task, shared, part): number for number, part in enumerate(parts)}
        try:
            while running:
                finished = ray.wait(list(running))[0][0]
                number = running.pop(finished)
                results[number], size, rest = ray.get(finished)
                report(number, size, rest)
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            raise (
                cause if isinstance(cause, EigentrimError) else StoreError(f"Ray: {error}")
            ) from None
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)
        return [results[number] for number in range(len(parts))]


def _whole_slice[C, S, T](task: Task[C, S, T], context: C, part: S) -> tuple[T, int, Any]:
    total, last = 0, part

    def step(size: int, rest: Any) -> None:
        nonlocal total, last
        total, last = total + size, rest

    result = task(context, part, step)
    return result, total, last


def read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Fetch the next item in another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
