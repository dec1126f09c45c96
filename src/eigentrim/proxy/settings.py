"""What `eigentrim serve` was asked to do."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from eigentrim.errors import InputError

STALL_SECONDS = 60.0
"""A client that neither sends nor takes a byte for this long is dropped."""
DRAIN_SECONDS = 30.0


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, text: str, option: str) -> Address:
        try:
            parsed = urlsplit(f"//{text}")
            if parsed.hostname and parsed.port and parsed.netloc == text:
                return cls(parsed.hostname, parsed.port)
        except ValueError:
            pass
        raise InputError(f"{option} is HOST:PORT, such as 127.0.0.1:6433, not {text!r}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Server(NamedTuple):
    """The one Qdrant that the proxy talks to."""

    url: str
    grpc: Address | None
    secure: bool

    @classmethod
    def of(cls, url: str, grpc_port: int | None) -> Server:
        # The URL is never quoted in an error, in case a key was pasted into it.
        try:
            parts = urlsplit(url)
            port = parts.port or (443 if parts.scheme == "https" else 6333)
        except ValueError:
            raise InputError("the server's URL has a bad host or port") from None
        if "@" in parts.netloc or parts.query:
            raise InputError("the server's URL takes no credentials; each caller sends its own key")
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or "/collections" in parts.path
        ):
            raise InputError("the server is http(s)://HOST:PORT, without a collection")
        if grpc_port is None:  # beside an unusual REST port, 6334 may be another server's
            grpc_port = 6334 if port in (6333, 443) else 0
        base = f"{parts.scheme}://{Address(parts.hostname, port)}{parts.path.rstrip('/')}"
        grpc = Address(parts.hostname, grpc_port) if grpc_port else None
        return cls(base, grpc, parts.scheme == "https")

    def authorities(self) -> bytes | None:
        """gRPC's own default does not read SSL_CERT_FILE."""
        path = os.getenv("SSL_CERT_FILE")
        return Path(path).read_bytes() if path else None


@dataclass(frozen=True)
class Settings:
    server: Server
    listen: Address
    listen_grpc: Address
    workers: int
    record: Path | None
    native: bool
    oversampling: int
    most_body_mb: int
    certificate: Path | None
    key: Path | None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise InputError("--tls-cert and --tls-key go together")
        self.tls()

    @property
    def most_body(self) -> int:
        return self.most_body_mb << 20

    def tls(self) -> ssl.SSLContext | None:
        if self.certificate is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise InputError(
                f"{self.certificate} and {self.key} are not a PEM certificate and its "
                f"unencrypted key: {error}"
            ) from None
        return context
