"""Starting and stopping: the key, the socket, threads and signals."""

import errno
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence

import uvicorn

from zoo.errors import ZooError
from zoo.server import limits
from zoo.server.app import ZooApp
from zoo.server.connections import LimitedProtocol
from zoo.server.guard import KEY_VARIABLE
from zoo.server.offers import catalogue_offers, given_offers

MIN_KEY_CHARACTERS = 16
MAKE_KEY = "python -c 'import secrets; print(secrets.token_urlsafe())'"
# A model gives up the interpreter lock at each step. By default, it would wait 5 ms each time for a busier thread.
SWITCH_SECONDS = 0.0005
BACKLOG = 2048


def serve(references: Sequence[str], host: str, port: int, device: str | None, ready: Callable[[str], None]) -> None:
    """Answer until SIGTERM or Ctrl+C. `ready` is given the server's address once the named models have loaded."""
    key = _read_key()
    # Threads that wait by spinning would take the cores that the connections and the other models need.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))
    with _listen(host, port, key) as listener:
        offers = given_offers(references, device) if references else catalogue_offers(device)
        config = uvicorn.Config(
            ZooApp(offers, host, key),
            # An access log would hold each `?key=`.
            access_log=False,
            log_level="error",
            server_header=False,
            http=LimitedProtocol,
            loop="asyncio",
            ws="none",
            lifespan="off",
            backlog=BACKLOG,
            timeout_keep_alive=limits.IDLE_SECONDS,
            timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has finished, and the default handler would make that a failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        sys.setswitchinterval(SWITCH_SECONDS)
        address, port, *_ = listener.getsockname()
        ready(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
        server.run([listener])


def _read_key() -> str | None:
    """Other users of a machine can read a command's arguments, so the key comes from the environment."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if key and (len(key) < MIN_KEY_CHARACTERS or not all("!" <= character <= "~" for character in key)):
        raise ZooError(
            f"{KEY_VARIABLE} must have at least {MIN_KEY_CHARACTERS} ASCII characters, and no spaces. "
            f"This makes one: {MAKE_KEY}"
        )
    return key or None


def _listen(host: str, port: int, key: str | None) -> socket.socket:
    try:
        # IPv4 first, since that is what every client tries for "localhost".
        family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM))
    except (socket.gaierror, UnicodeError) as error:
        raise ZooError(f"'{host}' is not an address. Give one such as 127.0.0.1, and the port with --port.") from error
    if key is None and not ipaddress.ip_address(address[0]).is_loopback:
        raise ZooError(
            f"Other machines could reach {host}, so it needs a key. Put one in the environment variable "
            f"{KEY_VARIABLE}. This makes one: {MAKE_KEY}"
        )
    try:
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ZooError(f"Port {port} is in use. Stop the program that has it, or choose another: --port") from error
        reason = os.strerror(error.errno or 0)
        raise ZooError(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from error
    # Connections inherit this. Without it, each reply's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
