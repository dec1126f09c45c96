"""Qdrant's REST API: the operations that may need translating are read, and the rest streamed."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import aiohttp
import orjson
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from eigentrim import bridge
from eigentrim.errors import InputError
from eigentrim.proxy import deprecated, metrics, paths, relay
from eigentrim.proxy.questions import collection_path
from eigentrim.proxy.settings import STALL_SECONDS
from eigentrim.proxy.translating import Translating, refusal
from eigentrim.stores.qdrant.failures import Answered, TooLarge
from eigentrim.translation.dialect import Dialect, Node
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.rest import Rest

_SMALL_REPLY = 1 << 20
_SUCCESS = b'{"result":true,"status":"ok","time":0.0}'
_JSON = "application/json"
_POLL_SECONDS = 0.02


def _encoded(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        raise InputError(f"the request cannot be encoded again: {error}") from None


def _for_browsers(http: web.BaseRequest, response: web.Response) -> web.Response:
    """A page may read our own reply if its browser had to ask first, for Qdrant has agreed."""
    asked = http.method in ("PUT", "PATCH", "DELETE") or http.content_type == _JSON
    if asked and (origin := http.headers.get("origin")):
        response.headers.setdefault("access-control-allow-origin", origin)
    return response


class RestReply:
    """A large one is read only if the translator looks into it, and is streamed otherwise."""

    def __init__(self, response: aiohttp.ClientResponse, upgraded: str | None) -> None:
        self._response, self._upgraded, self.edited = response, upgraded, False

    @cached_property
    def answer(self) -> relay.Answer:
        return bridge.wait_for(relay.read(self._response))

    @cached_property
    def _envelope(self) -> Any:
        return orjson.loads(self.answer.body)

    @property
    def result(self) -> Node:
        return self._envelope["result"]

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        if "answer" not in vars(self):
            return await relay.stream(self._response, request)
        if self._upgraded is not None:
            self._envelope["result"] = deprecated.to_json_result(self._upgraded, self.result)
        changed = self.edited or self._upgraded is not None
        return self.answer.response(_encoded(self._envelope) if changed else None)


class _Success:
    result, edited = True, False

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        return _for_browsers(request, web.Response(body=_SUCCESS, content_type=_JSON))


class RestRequest:
    dialect: Dialect = Rest()

    def __init__(
        self, to: relay.Relay, http: web.BaseRequest, endpoint: paths.Endpoint, raw: bytes
    ) -> None:
        self._relay, self._http, self._endpoint, self._raw = to, http, endpoint, raw
        self.operation, self.collection = endpoint.operation, endpoint.collection
        self._query = http.rel_url.raw_query_string
        self.awaited = bool(self._query) and http.query.get("wait") == "true"
        self._headers = relay.passed_on(http.headers, reframed=True)
        self._headers.popall("accept-encoding", None)
        self.body: Node = {"with_vector": True} if http.method == "GET" else {}
        with suppress(ValueError):  # what is not JSON goes on as it is, for Qdrant to refuse
            self.body = orjson.loads(raw) if raw and http.method != "GET" else self.body
        if endpoint.deprecated:
            self.body = deprecated.from_json(*endpoint.deprecated, self.body)
        elif name := dict(endpoint.named).get("vector_name"):
            self.body = {"vector_name": name}
        self.waited: float | None = None
        """The seconds that its first round trip took."""

    def send(self, collection: str, body: Node, awaited: bool) -> RestReply:
        tail, query, upgraded = self._endpoint.tail, self._query, None
        if body is not self.body and self._endpoint.deprecated:
            upgraded = self._endpoint.deprecated[1]
            tail = f"/points/query/{upgraded}".rstrip("/")
        if awaited and not self.awaited and OPERATIONS[self.operation].role == "write":
            kept = [part for part in query.split("&") if part and not part.startswith("wait=")]
            query = "&".join([*kept, "wait=true"])
        target = f"{collection_path(collection)}{tail}{'?' if query else ''}{query}"
        data, started = self._raw if body is self.body else _encoded(body), time.perf_counter()
        sent = self._relay.open(self._http.method, target, self._headers, data or None)
        response = bridge.wait_for(sent)
        reply, small = (
            RestReply(response, upgraded),
            0 < (response.content_length or 0) < _SMALL_REPLY,
        )
        if (
            small
            or upgraded is not None
            or response.status != 200
            or OPERATIONS[self.operation].role != "read"
        ):
            answer = reply.answer
            self.waited = self.waited or time.perf_counter() - started
            if answer.status != 200:
                raise Answered(answer.status, answer)
        return reply

    def success(self) -> _Success:
        return _Success()


class RestFront:
    def __init__(self, to: relay.Relay, translating: Translating, most_body: int) -> None:
        self._relay, self._translating, self._most_body = to, translating, most_body
        self._bodies: set[aiohttp.StreamReader] = set()
        self._stopping = False

    async def finish_reading(self) -> None:
        """Wait for the bodies that are still arriving. Each reply now ends its connection."""
        self._stopping = True
        while not all(body.is_eof() for body in self._bodies):
            await asyncio.sleep(_POLL_SECONDS)

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        path = http.rel_url.raw_path
        if path == metrics.PATH:
            page, kind = metrics.page()
            return web.Response(body=page, headers={"content-type": kind})
        endpoint, added = paths.endpoint_of(http.method, path), None
        try:
            self._bodies.add(http.content)
            if endpoint is not None and endpoint.operation in OPERATIONS:
                response, added = await self._translated(http, endpoint)
            else:
                response = await self._streamed(http, endpoint)
        except Answered as answered:
            response = _for_browsers(http, answered.reply.response())
        except Exception as error:
            status, message = refusal(error)
            body = orjson.dumps(
                {"status": {"error": message.encode(errors="replace").decode()}, "time": 0.0}
            )
            response = _for_browsers(
                http, web.Response(status=status, body=body, content_type=_JSON)
            )
            if not http.content.at_eof():
                response.force_close()
        finally:
            self._bodies.discard(http.content)
        if self._stopping:
            response.force_close()
        metrics.answered(
            "rest", endpoint.operation if endpoint else "other", response.status, added
        )
        return response

    async def _translated(
        self, http: web.BaseRequest, endpoint: paths.Endpoint
    ) -> tuple[web.StreamResponse, float | None]:
        raw, started = await self._body(http), time.perf_counter()
        request = RestRequest(self._relay, http, endpoint, raw)
        reply = await self._translating.handle(relay.credential_of(http.headers.items()), request)
        response = await reply.respond(http)
        return response, request.waited and time.perf_counter() - started - request.waited

    async def _streamed(
        self, http: web.BaseRequest, endpoint: paths.Endpoint | None
    ) -> web.StreamResponse:
        gateway = (
            self._translating.gateway(relay.credential_of(http.headers.items()))
            if endpoint
            else None
        )
        if gateway and endpoint and endpoint.operation == paths.RECOVERY:
            check = partial(gateway.require_uncompressed, endpoint.collection, paths.RECOVERY)
            await bridge.run_plain(check)
        # The server library has already undone any Content-Encoding.
        headers = relay.passed_on(http.headers, reframed="content-encoding" in http.headers)
        body = _chunks(http) if http.body_exists else None
        response = await self._relay.open(http.method, http.rel_url.raw_path_qs, headers, body)
        if gateway:
            gateway.forget()
        return await relay.stream(response, http)

    async def _body(self, http: web.BaseRequest) -> bytes:
        chunks, size = [], 0
        if (http.content_length or 0) <= self._most_body:
            async for chunk in _chunks(http):
                if (size := size + len(chunk)) > self._most_body:
                    break
                chunks.append(chunk)
            else:
                return b"".join(chunks)
        raise TooLarge(f"the body is larger than {self._most_body >> 20} MiB (--max-body-mb)")


async def _chunks(http: web.BaseRequest) -> AsyncIterator[bytes]:
    content = http.content
    if http.headers.get("expect", "").lower() == "100-continue":
        await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        http.writer.output_size = 0  # or the library takes the reply for begun
    try:
        while not content.at_eof():
            if not (chunk := content.read_nowait()):
                async with asyncio.timeout(STALL_SECONDS):
                    chunk = await content.readany()
            if chunk:
                yield chunk
    except HttpProcessingError, web.RequestPayloadError, ConnectionError:
        raise InputError("the body is cut short, or is not in its Content-Encoding") from None
