"""Network addresses, as users give them."""

import re
import socket
from typing import NamedTuple

from rxtrading.core.errors import ParameterError, ServiceError, check_count

_MAX_PORT = 65535


class Address(NamedTuple):
    """A host and a port, in the form that `socket` takes.

    >>> str(Address.parse(9878)), Address.parse("[::1]:80"), str(Address("::1", 80))
    ('127.0.0.1:9878', Address(host='::1', port=80), '[::1]:80')
    """

    host: str
    port: int

    @classmethod
    def parse(cls, address: str | int) -> "Address":
        """Read `HOST:PORT`, or a bare port, which is on loopback."""
        found = re.fullmatch(r"(?:\[([^\]]+)\]:|([\w.-]*):)?(\d{1,5})", str(address), re.ASCII)
        if not found or int(found[3]) > _MAX_PORT:
            raise ParameterError(f"an address is PORT or HOST:PORT, such as 9878, not {address!r}")
        return cls(found[1] or found[2] or "127.0.0.1", int(found[3]))

    @classmethod
    def checked(cls, host: str, port: int, prefix: str = "") -> "Address":
        """Check a host and a port. An error calls them `{prefix}host` and `{prefix}port`."""
        if not isinstance(host, str):
            raise ParameterError(f"{prefix}host must be a name or an address, not {host!r}")
        host = host.strip().strip("[]")
        if not host:  # a socket takes that for every interface
            raise ParameterError(f"{prefix}host is empty: give an address, or leave it out")
        return cls(host, check_count(f"{prefix}port", port, 0, _MAX_PORT))

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family)
        except (OSError, TypeError) as error:
            raise ServiceError(f"cannot listen on {self}: {error}") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
