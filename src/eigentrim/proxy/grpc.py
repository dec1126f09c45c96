"""Qdrant's gRPC API: the calls that may need translating are read, and the rest streamed."""

import re
import time
from collections.abc import AsyncIterator
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.message import DecodeError
from qdrant_client.grpc import collections_service_pb2, points_service_pb2

from eigentrim import bridge
from eigentrim.errors import InputError
from eigentrim.proxy import deprecated, metrics
from eigentrim.proxy.relay import credential_of
from eigentrim.proxy.settings import Address, Server
from eigentrim.proxy.translating import Translating, refusal
from eigentrim.stores.qdrant.failures import Answered
from eigentrim.stores.qdrant.secrets import error_text
from eigentrim.translation.dialect import Dialect, Node
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.protobuf import Protobuf

Context = grpc.aio.ServicerContext[bytes, bytes]

_SERVICES = {
    **points_service_pb2.DESCRIPTOR.services_by_name,
    **collections_service_pb2.DESCRIPTOR.services_by_name,
}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    422: grpc.StatusCode.INVALID_ARGUMENT,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
}
_NAME, _VALUE = re.compile(r"[-_.0-9a-z]+"), re.compile(r"[ -~]*")
_REFLECTION = "/grpc.reflection."
"""The only service to which clients stream. If Qdrant refuses a streamed call before its message
has been sent, gRPC reports an internal error in place of Qdrant's status."""
_MOST_METADATA = 1 << 16
"""Given much more, Qdrant closes the connection, which every caller shares."""
_CHANNEL = {
    "grpc.max_receive_message_length": -1,
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.dns_min_time_between_resolutions_ms": 1000,  # a container may come back elsewhere
    "grpc.compression_enabled_algorithms_bitset": 1,  # gzip would be most of a query's cost
}


class _Method(NamedTuple):
    operation: str
    send: Any
    request: Any
    reply: Any
    deprecated: tuple[str, str] | None = None


def _method(channel: grpc.aio.Channel, operation: str, path: str) -> _Method | None:
    """None if the installed qdrant-client has no such call."""
    service, name = path.split("/")
    if (described := _SERVICES[service].methods_by_name.get(name)) is None:
        return None
    request, reply = map(
        message_factory.GetMessageClass, (described.input_type, described.output_type)
    )
    return _Method(operation, channel.unary_unary(f"/qdrant.{path}"), request, reply)


class GrpcReply:
    def __init__(self, raw: bytes, kind: Any) -> None:
        self._raw, self._kind, self.edited = raw, kind, False

    @cached_property
    def _message(self) -> Any:
        return self._kind.FromString(self._raw)

    @property
    def result(self) -> Node:
        return GrpcRequest.dialect.get(self._message, "result") or []

    def encoded(self) -> bytes:
        return self._message.SerializeToString() if self.edited else self._raw


class GrpcRequest:
    dialect: Dialect = Protobuf()

    def __init__(self, given: _Method, current: _Method, raw: bytes, call: dict[str, Any]) -> None:
        self._given, self._current, self._raw, self._call = given, current, raw, call
        try:
            self.body = self._message = given.request.FromString(raw)
        except DecodeError:
            raise InputError(f"the request is not a valid {given.request.__name__}") from None
        if given.deprecated:
            self.body = deprecated.from_message(*given.deprecated, self._message)
        self.operation, self.collection = given.operation, self.body.collection_name
        self.awaited = bool(getattr(self.body, "wait", True))
        self.waited: float | None = None
        """The seconds that its first round trip took."""

    def send(self, collection: str, body: Node, awaited: bool) -> GrpcReply:
        method, raw = self._current, self._raw
        if body is self.body:
            method, body = self._given, self._message
        changes: dict[str, Any] = {"wait": True} if awaited and not self.awaited else {}
        if collection != self.collection:
            changes["collection"] = collection
        if changes or body is not self._message:
            raw = (self.dialect.put(body, **changes) if changes else body).SerializeToString()
        started = time.perf_counter()
        reply = bridge.wait_for(method.send(raw, **self._call))
        self.waited = self.waited or time.perf_counter() - started
        return GrpcReply(reply, method.reply)

    def success(self) -> GrpcReply:
        return GrpcReply(self._given.reply(result=True).SerializeToString(), self._given.reply)


class GrpcFront(grpc.GenericRpcHandler):
    def __init__(self, server: Server, address: Address, translating: Translating) -> None:
        self._translating, options = translating, list(_CHANNEL.items())
        if server.secure:
            trust = grpc.ssl_channel_credentials(server.authorities())
            self.channel = grpc.aio.secure_channel(str(address), trust, options)
        else:
            self.channel = grpc.aio.insecure_channel(str(address), options)
        paths = {one.grpc: (name, None) for name, one in OPERATIONS.items() if one.grpc} | {
            f"Points/{kind.title()}{form.title()}": (deprecated.FORMS[form], (kind, form))
            for kind, forms in deprecated.KINDS.items()
            for form in forms
        }
        self._handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
        for path, (name, old) in paths.items():
            given, current = (_method(self.channel, name, p) for p in (path, OPERATIONS[name].grpc))
            if given and current:
                handle: Any = partial(self._translated, given._replace(deprecated=old), current)
                self._handlers[f"/qdrant.{path}"] = grpc.unary_unary_rpc_method_handler(handle)

    def service(self, details: grpc.HandlerCallDetails) -> Any:
        if (handler := self._handlers.get(details.method)) is not None:
            return handler
        streamed: Any = partial(self._streamed, details.method)  # one message is a stream too
        return grpc.stream_stream_rpc_method_handler(streamed)

    async def _translated(
        self, given: _Method, current: _Method, raw: bytes, context: Context
    ) -> bytes:
        started = time.perf_counter()
        try:
            call = _call(context)
            if OPERATIONS[given.operation].role != "read":
                call["timeout"] = None  # a deadline must not stop a write between two sides
            request = GrpcRequest(given, current, raw, call)
            reply = await self._translating.handle(credential_of(call["metadata"]), request)
            encoded: bytes = reply.encoded()
        except Exception as error:
            await _fail(context, given.operation, error)
        added = request.waited and time.perf_counter() - started - request.waited
        metrics.answered("grpc", given.operation, "OK", added)
        return encoded

    async def _streamed(
        self, method: str, requests: AsyncIterator[bytes], context: Context
    ) -> None:
        both_ways = method.startswith(_REFLECTION)
        send: Any = (self.channel.stream_stream if both_ways else self.channel.unary_stream)(method)
        try:
            given = requests if both_ways else await anext(aiter(requests), b"")
            call = send(given, **_call(context))
            try:
                async for reply in call:
                    await context.write(reply)
            finally:
                call.cancel()
        except (grpc.aio.AioRpcError, InputError) as error:
            await _fail(context, "other", error)
        metrics.answered("grpc", "other", "OK", None)


def _call(context: Context) -> dict[str, Any]:
    metadata = tuple(pair for pair in context.invocation_metadata() or () if _is_passed_on(pair[0]))
    size = 0
    for name, value in metadata:  # gRPC takes in what it will not send on
        size += len(name) + len(value)
        if not (_NAME.fullmatch(name) and (isinstance(value, bytes) or _VALUE.fullmatch(value))):
            raise InputError("gRPC metadata must be printable ASCII, with names in lower case")
    if size > _MOST_METADATA:
        raise InputError(f"gRPC metadata must be under {_MOST_METADATA >> 10} KiB")
    return {"metadata": metadata, "timeout": context.time_remaining()}


def _is_passed_on(name: str) -> bool:
    return not name.startswith(("grpc-", "user-agent", "content-", "date"))


async def _fail(context: Context, operation: str, error: Exception) -> NoReturn:
    trailing: tuple[Any, ...] = ()
    if isinstance(error, grpc.aio.AioRpcError):
        code, message = error.code(), error.details() or ""
        trailing = tuple(p for p in error.trailing_metadata() or () if _is_passed_on(p[0]))
    else:
        if isinstance(error, Answered):
            status, message = error.status, error_text(error.reply.body)
        else:
            status, message = refusal(error)
        code = _CODES.get(status, grpc.StatusCode.UNAVAILABLE)
    metrics.answered("grpc", operation, code.name, None)
    await context.abort(code, message, trailing)
