"""What the commands that are servers share: a socket and a log."""

import errno
import ipaddress
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deciban.cli.messages import safe
from deciban.errors import DecibanError, checked_whole, quoted

_BACKLOG = 2048


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(safe, super().format(record).splitlines()))


LOG_CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"lines": {"()": _Lines, "fmt": "%(levelname)s: %(message)s"}},
    "handlers": {"errors": {"class": "logging.StreamHandler", "formatter": "lines"}},
    "root": {"handlers": ["errors"], "level": "WARNING"},
    "loggers": {"deciban": {"level": "INFO"}},
}


def address_of(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    checked_whole("--port", port, 0, 65_535)
    try:
        choices = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
    except (OSError, UnicodeError):
        raise DecibanError(f"There is no address {quoted(host)}.") from None
    family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    return family, address


def is_loopback(address: Any) -> bool:
    return ipaddress.ip_address(address[0]).is_loopback


def listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0]
        raise DecibanError(f"Cannot listen on {shown(address)}: {reason}.") from None


@contextmanager
def listen_at(path: str) -> Iterator[socket.socket]:
    """A Unix socket, which is open to all who can reach its folder."""
    if not hasattr(socket, "AF_UNIX"):
        raise DecibanError("This system has no Unix sockets. Use --port.")
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as probe:
        try:
            if Path(path).is_socket() and probe.connect_ex(path) == errno.ECONNREFUSED:
                Path(path).unlink()  # A server that was killed has left it.
            listener.bind(path)
            Path(path).chmod(0o666)
            listener.listen(_BACKLOG)
        except OSError as error:
            raise DecibanError(f"Cannot listen on {path}: {error.strerror or error}.") from None
        try:
            yield listener
        finally:
            Path(path).unlink(missing_ok=True)


def shown(address: Any) -> str:
    if isinstance(address, str):
        return address
    return f"[{address[0]}]:{address[1]}" if ":" in address[0] else f"{address[0]}:{address[1]}"
