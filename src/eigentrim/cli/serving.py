"""`serve`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eigentrim.cli import groups


def serve(
    url: Annotated[str, Argument(help="The Qdrant server: http(s)://HOST:PORT.")],
    *,
    port: groups.Port,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="For REST.")] = "127.0.0.1:6433",
    listen_grpc: Annotated[str, Option(metavar="HOST:PORT", help="For gRPC.")] = "127.0.0.1:6434",
    workers: Annotated[int, Option(min=1, max=256, help="Processes that share the ports.")] = 1,
    record: Annotated[
        Path | None, Option(metavar="DIR", help="Keep a sample of each collection's queries here.")
    ] = None,
    scores: Annotated[
        str, Option(help="original, or native for the compressed scale.")
    ] = "original",
    oversampling: Annotated[
        int, Option(min=0, help="Times the limit that --rescore collections rerank; 0 is off.")
    ] = 4,
    max_body_mb: Annotated[
        int, Option(min=1, max=2000, help="The largest request, decompressed, in MiB.")
    ] = 64,
    tls_cert: Annotated[Path | None, Option(help="Serve TLS with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, Option(help="The certificate's key.")] = None,
) -> None:
    """Stand in front of Qdrant, so that applications in any language run unchanged."""
    from eigentrim.proxy.settings import Address, Server, Settings
    from eigentrim.scores import is_native

    settings = Settings(
        Server.of(url, port.grpc_port),
        Address.of(listen, "--listen"),
        Address.of(listen_grpc, "--listen-grpc"),
        workers,
        record,
        is_native(scores),
        oversampling,
        max_body_mb,
        tls_cert,
        tls_key,
    )

    def ready() -> None:
        grpc = (
            f"gRPC on {settings.listen_grpc}" if settings.server.grpc else "no gRPC (--grpc-port)"
        )
        rest = f"http{'s' if tls_cert else ''}://{settings.listen}"
        print(f"Serving {settings.server.url} at {rest}, with {grpc}.", file=sys.stderr, flush=True)

    from eigentrim.proxy.workers import serve as run

    run(settings, ready)
