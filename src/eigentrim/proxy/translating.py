"""What both of the proxy's fronts do with a request that may concern a compressed collection."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from eigentrim import bridge
from eigentrim.errors import EigentrimError, InputError
from eigentrim.proxy import metrics
from eigentrim.proxy.questions import Questions
from eigentrim.proxy.relay import Relay
from eigentrim.stores.qdrant.failures import TooLarge
from eigentrim.translation.gateway import Gateway
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.queries import Options
from eigentrim.translation.routes import Newest
from eigentrim.translation.upstream import Events, Request

Credential = tuple[tuple[str, str], ...]

_MOST_CREDENTIALS = 4096
_WRITE_SECONDS = 900
_EVENTS = Events(metrics.RELOADS.inc, metrics.MIRROR_FAILURES.inc)

_log = logging.getLogger(__name__)


class Translating:
    def __init__(self, relay: Relay, options: Options) -> None:
        self._writes: set[asyncio.Task[Any]] = set()
        newest: Newest = {}

        @lru_cache(_MOST_CREDENTIALS)
        def gateway(credential: Credential) -> Gateway:
            return Gateway(Questions(relay, credential), options, _EVENTS, newest)

        self.gateway: Callable[[Credential], Gateway] = gateway

    async def handle(self, credential: Credential, request: Request) -> Any:
        """A write goes on when its caller has gone, so that it reaches both sides of a mirror."""
        work = partial(self.gateway(credential).handle, request)
        if OPERATIONS[request.operation].role == "read":
            return await bridge.run_plain(work)
        task = asyncio.create_task(asyncio.wait_for(bridge.run_plain(work), _WRITE_SECONDS))
        self._writes.add(task)
        task.add_done_callback(self._ended)
        return await asyncio.shield(task)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._writes.discard(task)
        if not task.cancelled():
            task.exception()  # which asyncio would otherwise log, headers and all

    async def drain(self, seconds: float) -> None:
        if self._writes:
            await asyncio.wait(self._writes, timeout=seconds)


def refusal(error: Exception) -> tuple[int, str]:
    """The HTTP status and the message for a failure that is not Qdrant's own answer."""
    if isinstance(error, RecursionError):
        return 400, "the request is nested too deeply"
    if isinstance(error, TimeoutError):
        return 408, "the request took too long"
    if isinstance(error, EigentrimError):
        status = 400 if isinstance(error, InputError) else 413 if type(error) is TooLarge else 503
        return status, f"eigentrim: {error}"
    place = traceback.extract_tb(error.__traceback__)[-1]  # its message could quote a key
    _log.error("%s at %s:%s", type(error).__name__, place.filename, place.lineno)
    return 500, f"eigentrim: the proxy failed with {type(error).__name__}"
