"""A connection to Qdrant that retries what is worth retrying, and keeps keys out of errors."""

import json
import re
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
import tenacity
from pydantic import ValidationError
from qdrant_client import QdrantClient
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from eigentrim.errors import EigentrimError, StoreError
from eigentrim.stores.patience import PATIENCE
from eigentrim.stores.qdrant.failures import (
    Denied,
    Refused,
    TooLarge,
    Transient,
    kind_of,
    kind_of_status,
)
from eigentrim.stores.qdrant.failures import NotFound as NotFound
from eigentrim.stores.qdrant.secrets import error_text, invalid_reply, without_secrets

TIMEOUT = 60
_FIRST_CONTACT_PATIENCE = 4.0
_RATE_LIMIT_PATIENCE = 900.0
_TOO_LARGE = ("limit exceeded", "larger than", "out of range", "recursion limit")
"""Strict mode, the body limit and the JSON parser's limits answer 400, as any bad request does."""
_MOST_REPLY_BYTES = 16 << 20

reply_limited = ContextVar("reply_limited", default=False)
"""Set around a read that can be made smaller, whose reply is then dropped unread if too large."""


class ReplyTooLarge(TooLarge):
    pass


class Connection:
    """`client` speaks REST (or is embedded); `grpc_client`, if any, carries points faster."""

    def __init__(
        self,
        client: QdrantClient,
        grpc_client: QdrantClient | None = None,
        *,
        release: Callable[[], None] = lambda: None,
        patience: float = PATIENCE,
    ) -> None:
        self.client, self.grpc_client = client, grpc_client
        self.close, self.patience = release, patience
        self.options = options = client.init_options
        self.embedded = is_embedded(options)
        self.address = _address(options) or f"memory-{id(client):x}"
        self._secrets = [options.get("api_key"), *(options.get("headers") or {}).values()]
        self._reached = False
        self.threads = 0 if self.embedded else 4

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process makes a connection of its own."""
        port = self.options["grpc_port"] if self.grpc_client else 0
        return connect, (self.options, port, self.patience)

    def call[**P, T](self, request: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            wait=_wait,
            stop=self._out_of_patience,
            reraise=True,
        )
        result: T = retrying(self._once, lambda: request(*args, **kwargs))
        return result

    def _out_of_patience(self, attempt: tenacity.RetryCallState) -> bool:
        patience = self.patience if self._reached else _FIRST_CONTACT_PATIENCE
        if _retry_after(attempt):
            patience = max(patience, _RATE_LIMIT_PATIENCE * self.patience / PATIENCE)
        return (attempt.seconds_since_start or 0) > patience

    def _once[T](self, request: Callable[[], T]) -> T:
        # The originals are not chained, because a transport's errors can quote its headers.
        try:
            result = request()
        except ResourceExhaustedResponse as error:
            raise Transient(self.say(error.message), error.retry_after_s) from None
        except UnexpectedResponse as error:
            raise self._classify(error.status_code or 500, error.content) from None
        except ResponseHandlingException as error:
            if isinstance(error.source, ReplyTooLarge):
                raise error.source from None
            if isinstance(error.source, ValidationError):
                raise StoreError(self.say(invalid_reply(error.source))) from None
            unsendable = isinstance(error.source, httpx.LocalProtocolError)
            cause = f"{type(error.source).__name__}: {error.source}"
            raise (StoreError if unsendable else Transient)(self.say(cause)) from None
        except json.JSONDecodeError:
            raise Transient(self.say("the reply is not JSON")) from None
        except AssertionError:  # which is how qdrant-client takes a reply with no result
            if self.embedded:
                raise
            raise StoreError(self.say("the reply holds no result")) from None
        except (ValueError, RecursionError) as error:
            if self.embedded and kind_of(error) is NotFound:
                raise NotFound(self.say(str(error))) from None
            if self.embedded or isinstance(error, EigentrimError):
                raise
            raise StoreError(self.say(f"the request or its reply is unreadable: {error}")) from None
        self._reached = True
        return result

    def _classify(self, status: int, content: bytes) -> StoreError:
        text, kind = error_text(content), kind_of_status(status)
        if kind is Refused and any(sign in text.lower() for sign in _TOO_LARGE):
            kind = TooLarge
        advice = "; check QDRANT_API_KEY" if kind is Denied else ""
        return kind(self.say(f"{status} {text}") + advice)

    def say(self, cause: str) -> str:
        """Whatever a server said must pass through here before it is shown."""
        return f"Qdrant at {self.address}: {without_secrets(cause, self._secrets)}"

    def json(self, method: str, *path: str, body: Any = None, **query: Any) -> Any:
        """A server's `result` as plain JSON, with the members that qdrant-client does not know."""

        def send() -> Any:
            reply = self.client.http.client.request(
                type_=dict[str, Any],
                method=method,
                url="/".join(quote(part, safe="") for part in path),
                params=query,
                json=body,
            )
            if reply.get("result") is None:
                raise StoreError(self.say("the reply holds no result"))
            return reply["result"]

        return self.call(send)

    @cached_property
    def version(self) -> tuple[int, ...] | None:
        """None in embedded mode, which has whatever its client has."""
        if self.embedded:
            return None
        return tuple(map(int, re.findall(r"\d{1,9}", self.call(self.client.info).version)[:3]))

    def aliases(self) -> dict[str, str]:
        listed = self.call(self.client.get_aliases).aliases
        return {alias.alias_name: alias.collection_name for alias in listed}

    def real_name(self, name: str) -> str:
        return self.aliases().get(name, name)


def _retry_after(attempt: tenacity.RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    return error.retry_after if isinstance(error, Transient) else 0


def _wait(attempt: tenacity.RetryCallState) -> float:
    return min(_retry_after(attempt), 60) + tenacity.wait_random_exponential(0.05, 5)(attempt)


def is_embedded(options: dict[str, Any]) -> bool:
    return options.get("path") is not None or options.get("location") == ":memory:"


def _address(options: dict[str, Any]) -> str:
    if options.get("path") is not None:
        return str(Path(options["path"]).resolve())
    if options.get("location") == ":memory:":
        return ""
    given = options.get("url") or options.get("location") or options.get("host") or "localhost"
    url = urlsplit(given if "//" in given else f"//{given}")
    return f"{url.hostname}:{url.port or options.get('port') or 443}{url.path.rstrip('/')}"


def connect(options: dict[str, Any], grpc_port: int | None, patience: float) -> Connection:
    """Connect to a server with `QdrantClient`'s options. A gRPC port of 0 means REST alone."""
    options = {**options, "prefer_grpc": False, "check_compatibility": False}
    options["timeout"] = options.get("timeout") or TIMEOUT
    channel = {**(options.get("grpc_options") or {})}
    channel["grpc.max_receive_message_length"] = _MOST_REPLY_BYTES
    if not options.get("grpc_compression"):
        # Offered gzip, the server spends nine tenths of a scroll on floats that will not shrink.
        channel["grpc.compression_enabled_algorithms_bitset"] = 1
    if grpc_port is None:
        # Beside an unusual REST port, 6334 may well belong to another server.
        usual = _address(options).split("/")[0].endswith((":6333", ":443"))
        grpc_port = 6334 if usual else 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*will be overridden")
        client = QdrantClient(
            **{
                **options,
                "grpc_port": grpc_port or 6334,
                "grpc_options": channel,
                "event_hooks": {"request": [_ask_for_length], "response": [_refuse_if_large]},
            }
        )
    return Connection(
        client, client if grpc_port else None, release=client.close, patience=patience
    )


def _ask_for_length(request: httpx.Request) -> None:
    if reply_limited.get():  # a compressed reply comes in chunks, with no length
        request.headers["accept-encoding"] = "identity"


def _refuse_if_large(reply: httpx.Response) -> None:
    length = reply.headers.get("content-length", "")
    if reply_limited.get() and length.isdecimal() and int(length) > _MOST_REPLY_BYTES:
        raise ReplyTooLarge(f"a reply of {int(length):,} bytes")


def borrow(client: QdrantClient) -> Connection:
    """Use a caller's client. A server gets a connection of our own, with the same options."""
    given = Connection(client)
    if given.embedded:
        return given
    options = given.options
    chosen = options.get("prefer_grpc") or options["grpc_port"] != 6334
    return connect(options, options["grpc_port"] if chosen else None, PATIENCE)
