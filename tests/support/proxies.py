"""Loopback proxies that stand between eigentrim and a test server, and misbehave."""

import http.client
import random
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.servers import Server


@contextmanager
def _serving(listener):
    listener.daemon_threads, listener.block_on_close = True, False
    listener.handle_error = lambda *_: None  # a killed client is expected
    threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield listener.server_address[1]
    finally:
        listener.shutdown()
        listener.server_close()


@contextmanager
def rest_proxy(server, decide):
    """`decide(method, path, body)` gives None, a status, "drop", "lose reply" or "unfinished"."""
    behind = urlsplit(server.url)

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = decide(self.command, self.path, body)
            if fault == "drop":
                return
            if isinstance(fault, int):
                status, headers, reply = fault, {"Retry-After": "1"}, b'{"status": {"error": "no"}}'
            else:
                upstream = http.client.HTTPConnection(behind.hostname, behind.port)
                sent = {k: v for k, v in self.headers.items() if k.lower() != "accept-encoding"}
                upstream.request(self.command, self.path, body, sent)
                response = upstream.getresponse()
                status, headers, reply = response.status, dict(response.headers), response.read()
                upstream.close()
            if fault == "lose reply":
                return
            if fault == "unfinished":
                reply = reply.replace(b'"completed"', b'"wait_timeout"')
            self.send_response(status)
            for name, value in headers.items():
                if name.lower() in ("content-type", "retry-after"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay

        def log_message(self, *_):
            pass

    with _serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port:
        yield Server(f"http://127.0.0.1:{port}", 0, server.api_key)


@contextmanager
def cutting_proxy(server, chance, seed):
    """Relays the gRPC port, and cuts the connection before a chunk with this chance."""
    rng = random.Random(seed)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            address = (urlsplit(server.url).hostname, server.grpc_port)
            with socket.create_connection(address) as upstream, suppress(OSError):
                other = {self.request: upstream, upstream: self.request}
                for end in other:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for ready in select.select(list(other), [], [])[0]:
                        if not (chunk := ready.recv(1 << 16)) or rng.random() < chance:
                            return
                        other[ready].sendall(chunk)

    with _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)) as port:
        yield port


def flaky(chance, seed):
    rng = random.Random(seed)
    faults = ["drop", "lose reply", "unfinished", 502, 503, 504]
    return lambda *_: rng.choice(faults) if rng.random() < chance else None
