"""Where each of the client's methods goes: to the translator, or past it."""

from collections.abc import Callable
from typing import Any

from eigentrim import bridge
from eigentrim.client import surface
from eigentrim.client.calls import Arguments, Call
from eigentrim.client.direct import Direct
from eigentrim.client.models import Models
from eigentrim.client.uploads import upload
from eigentrim.client.upstream import AsyncClientUpstream, ClientUpstream
from eigentrim.errors import UntranslatableError
from eigentrim.translation.gateway import Gateway
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.queries import Options
from eigentrim.translation.upstream import Events


class Front:
    def __init__(
        self, client: Any, options: Options, finish: Callable[[Any], Any] | None = None
    ) -> None:
        """`finish` gets the results of an async client's coroutines."""
        self._direct = Direct(client) if finish is None else Direct(client, finish)
        self._client: Any = client if finish is None else bridge.Awaited(client, finish)
        upstream = AsyncClientUpstream if finish is bridge.wait_for else ClientUpstream
        self._gateway, self._dialect = (
            Gateway(upstream(self._client), options, Events()),
            Models(client),
        )

    def call(self, method: str, arguments: Arguments) -> Any:
        gateway = self._gateway
        if method in OPERATIONS:
            return gateway.handle(Call(method, arguments, self._dialect, self._invoke)).result
        if method in surface.UPLOADS and gateway.is_translated(arguments["collection_name"]):
            return upload(method, arguments, lambda upsert: self.call("upsert", upsert))
        if method in surface.UPLOADS or method in surface.UNTOUCHED:
            return getattr(self._client, method)(**arguments)
        if method not in surface.REPLACING:
            raise UntranslatableError(
                f"eigentrim does not know {method}; upgrade it, or use .wrapped"
            )
        for name in self._replaced(method, arguments):
            gateway.require_uncompressed(name, method)
        try:
            return getattr(self._client, method)(**arguments)
        finally:
            gateway.forget()

    def flush(self) -> None:
        self._gateway.delivery.noting.flush()

    def _replaced(self, method: str, arguments: Arguments) -> list[str]:
        if method != "migrate":
            return [arguments["collection_name"]] if "collection_name" in arguments else []
        named: list[str] | None = arguments.get("collection_names")
        return named or [each.name for each in self._client.get_collections().collections]

    def _invoke(self, method: str, arguments: Arguments) -> Any:
        if (reply := self._direct.query(method, arguments)) is not None:
            return reply
        return getattr(self._client, method)(**arguments)
