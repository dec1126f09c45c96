"""HTTP to the one server behind the proxy."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from eigentrim.errors import InputError
from eigentrim.proxy.settings import Server
from eigentrim.stores.qdrant.failures import Transient

Headers = CIMultiDict[str]

_ONE_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "host", "expect"}
    | {"proxy-authenticate", "proxy-authorization"}
)
_FRAMING = frozenset({"content-length", "content-encoding"})
_IDLE_SECONDS = 3.0
"""Qdrant closes an idle connection after five."""
_CLOSED = aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | ConnectionResetError
_TRIES = 4
"""A busy Qdrant also closes as idle a connection whose next request it has yet to read."""
_CONNECT_SECONDS = 10.0


def passed_on(headers: CIMultiDictProxy[str] | Headers, reframed: bool) -> Headers:
    dropped = _ONE_HOP | _FRAMING if reframed else _ONE_HOP
    return CIMultiDict([pair for pair in headers.items() if pair[0].lower() not in dropped])


class Answer(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes

    def response(self, body: bytes | None = None) -> web.Response:
        headers = passed_on(self.headers, reframed=True)
        return web.Response(status=self.status, headers=headers, body=body or self.body)


class Relay:
    def __init__(self, server: Server) -> None:
        self._base, self._prefixed = server.url, URL(server.url).path != "/"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # one caller's must not reach another
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def open(
        self, method: str, target: str, headers: Headers, body: Any
    ) -> aiohttp.ClientResponse:
        """`target` is an encoded path and query. A redirection is passed back, not followed."""
        if not target.startswith("/") or (self._prefixed and ".." in unquote(target).split("/")):
            raise InputError("a path starts with /, and stays under the server's own")
        url = URL(self._base + target, encoded=True)
        tries = _TRIES if body is None or isinstance(body, bytes) else 1
        while True:
            try:
                return await self._session.request(
                    method, url, headers=headers, data=body, allow_redirects=False
                )
            except aiohttp.ClientError as error:
                if isinstance(error.__cause__, InputError):  # from the caller's own streamed body
                    raise error.__cause__ from None
                if not (isinstance(error, _CLOSED) and (tries := tries - 1)):
                    raise _unreachable(error) from None

    async def close(self) -> None:
        await self._session.close()


async def read(response: aiohttp.ClientResponse) -> Answer:
    try:
        return Answer(response.status, response.headers, await response.read())
    except aiohttp.ClientError as error:
        raise _unreachable(error) from None
    finally:
        response.release()


async def stream(response: aiohttp.ClientResponse, request: web.BaseRequest) -> web.StreamResponse:
    """One chunk is held at a time. If either end fails, the other's connection is cut."""
    reply = web.StreamResponse(status=response.status, headers=passed_on(response.headers, False))
    async with response:
        try:
            await reply.prepare(request)
            async for chunk in response.content.iter_any():
                await reply.write(chunk)
        except aiohttp.ClientError, OSError:
            if request.transport is not None:  # ending it properly would pass a part for the whole
                request.transport.abort()
    return reply


def credential_of(pairs: Iterable[tuple[str, Any]]) -> tuple[tuple[str, str], ...]:
    return tuple((k.lower(), v) for k, v in pairs if k.lower() in ("api-key", "authorization"))


def _unreachable(error: Exception) -> Transient:
    """An HTTP client's own message may quote the request's headers."""
    return Transient(f"Qdrant did not answer the proxy ({type(error).__name__})")
