"""Running plain code on an event loop, so that the logic is written once.

The code runs in a greenlet. Where it needs an awaitable's result it hands the awaitable to the
coroutine that started it, and is resumed with the result.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from greenlet import getcurrent, greenlet

_aside: set[asyncio.Task[None]] = set()
"""The event loop itself keeps no task alive."""


async def run_plain[T](function: Callable[[], T]) -> T:
    worker = greenlet(function)
    worker.gr_context = contextvars.copy_context()
    outcome = worker.switch()
    while not worker.dead:
        try:
            result = await outcome
        except BaseException as error:
            outcome = worker.throw(type(error), error, error.__traceback__)
        else:
            outcome = worker.switch(result)
    finished: T = outcome
    return finished


def wait_for[T](awaitable: Awaitable[T]) -> T:
    """Only inside `run_plain`."""
    caller: Any = getcurrent().parent
    result: T = caller.switch(awaitable)
    return result


def sleep(seconds: float) -> None:
    wait_for(asyncio.sleep(seconds))


def aside(work: Callable[[], None]) -> Callable[[float], object]:
    """Start plain code as a task of its own. The result waits for it, at most so many seconds."""
    _aside.add(task := asyncio.create_task(run_plain(work)))
    task.add_done_callback(_aside.discard)
    return lambda seconds: task.done() or wait_for(asyncio.wait([task], timeout=seconds))


class Turns:
    """Locks by name, for code inside `run_plain`. One lasts only while someone wants it."""

    def __init__(self) -> None:
        self._locks = WeakValueDictionary[tuple[object, str], asyncio.Lock]()

    @contextmanager
    def taken(self, name: str) -> Iterator[None]:
        lock = self._locks.setdefault((asyncio.get_running_loop(), name), asyncio.Lock())
        wait_for(lock.acquire())
        try:
            yield
        finally:
            lock.release()


def at_once(coroutine: Any) -> Any:
    """The result of a coroutine that never suspends, as embedded mode's do not."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    raise RuntimeError("an embedded Qdrant call suspended")


class Awaited:
    """An async client whose methods return their results."""

    def __init__(self, client: Any, finish: Callable[[Any], Any]) -> None:
        self._wrapped, self._finish = client, finish

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._wrapped, name)
        if not inspect.ismethod(member):
            return member

        def call(*args: Any, **kwargs: Any) -> Any:
            result = member(*args, **kwargs)
            return self._finish(result) if inspect.iscoroutine(result) else result

        return call
