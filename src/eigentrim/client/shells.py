"""The sync and async classes. They hold no logic: each method hands its call to a `Front`."""

import functools
import inspect
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from qdrant_client import AsyncQdrantClient, QdrantClient

from eigentrim import bridge
from eigentrim.client import surface
from eigentrim.client.front import Front
from eigentrim.errors import InputError, UntranslatableError
from eigentrim.recording import Recorder
from eigentrim.scores import is_native
from eigentrim.stores.qdrant.codecs import OVERSAMPLING
from eigentrim.stores.qdrant.connection import is_embedded
from eigentrim.translation.queries import Options

Scores = Literal["original", "native"]


class CompressedQdrantClient(QdrantClient):
    """Wraps a client, so that compressed collections take and give their original vectors.

    `scores="native"` leaves scores and thresholds on the compressed scale. Where a collection
    has a copy for rescoring, `oversampling` times as many candidates are reranked; 0 is off.
    `record` names a folder in which to keep a sample of each collection's queries.
    """

    def __init__(
        self,
        client: QdrantClient,
        *,
        scores: Scores = "original",
        oversampling: int = OVERSAMPLING,
        record: str | Path | None = None,
    ) -> None:
        self.wrapped = _unwrapped(client, QdrantClient)
        self._options = _options(scores, oversampling, record)
        self._front = Front(self.wrapped, self._options)

    def close(self, grpc_grace: float | None = None, **kwargs: Any) -> None:
        """Let go of the wrapped client, which closes itself unless someone else still holds it."""
        if "wrapped" in vars(self):
            self._front.flush()
        _let_go(self)

    def __del__(self) -> None:
        """The wrapped client has a finaliser of its own."""


class AsyncCompressedQdrantClient(AsyncQdrantClient):
    """`CompressedQdrantClient` for `AsyncQdrantClient`."""

    def __init__(
        self,
        client: AsyncQdrantClient,
        *,
        scores: Scores = "original",
        oversampling: int = OVERSAMPLING,
        record: str | Path | None = None,
    ) -> None:
        self.wrapped = _unwrapped(client, AsyncQdrantClient)
        self._options = options = _options(scores, oversampling, record)
        if is_embedded(self.wrapped.init_options):
            self._front = self._blocking = Front(self.wrapped, options, bridge.at_once)
        else:
            self._front = Front(self.wrapped, options, bridge.wait_for)

    @functools.cached_property
    def _blocking(self) -> Front:
        """Uploads are synchronous on the async client, so they cannot await their look-ups."""
        options = {**self.wrapped.init_options, "check_compatibility": False}
        return Front(QdrantClient(**options), self._options)

    async def close(self, grpc_grace: float | None = None, **kwargs: Any) -> None:
        """Let go of the wrapped client, and close it unless someone else still holds it."""
        if "wrapped" in vars(self):
            await bridge.run_plain(self._front.flush)
            if "_blocking" in vars(self):
                self._blocking.flush()
            alive, connection = (
                weakref.ref(self.wrapped),
                getattr(self.wrapped, "_client", self.wrapped),
            )
            _let_go(self)
            if alive() is None:
                await connection.close(grpc_grace=grpc_grace, **kwargs)


def _unwrapped(client: Any, kind: type[Any]) -> Any:
    client = getattr(client, "wrapped", client)
    if not isinstance(client, kind):
        raise InputError(f"expected a {kind.__name__} to wrap, not a {type(client).__name__}")
    return client


def _options(scores: str, oversampling: int, record: str | Path | None) -> Options:
    return Options(is_native(scores), oversampling, None if record is None else Recorder(record))


def _let_go(shell: Any) -> None:
    if (options := vars(shell).get("_options")) and options.recorder:
        options.recorder.close()
    vars(shell).clear()


def _instance_attribute(shell: Any, name: str) -> Any:
    if name in ("wrapped", "_front", "_blocking"):
        raise RuntimeError("this client has been closed")
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(shell.wrapped, name)


def _property(name: str) -> property:
    def get(shell: Any) -> Any:
        if name in surface.UNTOUCHED:
            return getattr(shell.wrapped, name)
        raise UntranslatableError(f".{name} would bypass the translation; use .wrapped.{name}")

    return property(get)


def _method(name: str, original: Callable[..., Any], front: str) -> Callable[..., Any]:
    positions = list(inspect.signature(original).parameters)[1:]

    def plain(shell: Any, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(positions, args, strict=False), **kwargs)
        if len(arguments) < len(args) + len(kwargs):
            raise TypeError(f"{name}() got too many arguments, or one of them twice")
        return getattr(shell, front).call(name, arguments)

    async def awaited(shell: Any, *args: Any, **kwargs: Any) -> Any:
        return await bridge.run_plain(lambda: plain(shell, *args, **kwargs))

    return functools.wraps(original)(awaited if inspect.iscoroutinefunction(original) else plain)


def _forward(shell: type[Any], client: type[Any]) -> None:
    """Done at run time, so that editors and type checkers see the client's own signatures."""
    for name in dir(client):
        member = inspect.getattr_static(client, name)
        if name.startswith("_") or name == "close":
            continue
        if isinstance(member, property):
            setattr(shell, name, _property(name))
        elif inspect.isfunction(member):
            blocks = client is AsyncQdrantClient and not inspect.iscoroutinefunction(member)
            setattr(shell, name, _method(name, member, "_blocking" if blocks else "_front"))
    shell.__getattr__ = _instance_attribute


_forward(CompressedQdrantClient, QdrantClient)
_forward(AsyncCompressedQdrantClient, AsyncQdrantClient)
