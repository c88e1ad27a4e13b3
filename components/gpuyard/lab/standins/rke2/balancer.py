"""A TCP balancer that takes the first server that answers."""

import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress


def balance(address: str, port: int, servers: Callable[[], Iterable[str]]) -> None:
    listener = socket.create_server((address, port))

    def serve(client: socket.socket) -> None:
        with client:
            for server in servers():
                try:
                    upstream = socket.create_connection((server, port), timeout=1)
                except OSError:
                    continue
                with upstream:
                    upstream.settimeout(None)
                    _in_background(_copy, upstream, client)
                    _copy(client, upstream)
                return

    def accept() -> None:
        while True:
            _in_background(serve, listener.accept()[0])

    _in_background(accept)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
