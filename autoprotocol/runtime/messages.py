"""Named messages between the processes of one job, over TCP.

Process 0 listens, and passes each message on to the rest. Messages are plain bytes, so a peer can
make no process run code. There is no authentication or encryption.
"""

import contextlib
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import BinaryIO

from autoprotocol.errors import InputError

_HELLO = struct.Struct("!12sII")  # _MAGIC, the process's rank and the job's size
_MAGIC = b"autoprotocol"
_HEADER = struct.Struct("!HQ")  # the lengths of a message's name and of its content
_HEARTBEAT = ""
_FAILURE = "failure"
_GOODBYE = "goodbye"
_HEARTBEAT_S = 0.25
_JOIN_TIMEOUT_S = 300


class JoinError(InputError):
    """The processes could not connect to each other."""


class RankError(InputError):
    """A process joined with a rank that is taken, or with another number of processes."""


class _Link:
    def __init__(self, connection: socket.socket, rank: int, patience_s: float) -> None:
        connection.settimeout(patience_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self.rank = rank
        self._sending = threading.Lock()

    def send(self, name: str, content: bytes) -> None:
        # The thread that reads from this link reports it if it is broken.
        with self._sending, contextlib.suppress(OSError):
            self.connection.sendall(_HEADER.pack(len(name), len(content)) + name.encode() + content)


class Peers:
    """This process's connection to all others.

    Args:
        address: The host and port of process 0.
        rank: This process's number, from 0.
        size: How many processes there are. The call returns once all have joined.
        patience_s: The silence after which a process counts as lost.
        on_failure: Called in another thread with the reason, if a process fails or is lost.
    """

    def __init__(
        self,
        address: tuple[str, int],
        rank: int,
        size: int,
        patience_s: float,
        on_failure: Callable[[str], None],
    ) -> None:
        self.rank = rank
        self.size = size
        self._patience_s = patience_s
        self._on_failure = on_failure
        self._inbox: dict[str, bytes] = {}
        self._arrival = threading.Condition()
        try:
            peers = {0: _connect(address, rank, size)} if rank else _accept(address, size)
        except OSError as error:
            raise JoinError(
                f"the {size} processes did not meet at {address[0]}:{address[1]} "
                f"({error.strerror or error})."
            ) from None
        self._links = [_Link(connection, peer, patience_s) for peer, connection in peers.items()]
        self._readers = [_start_thread(self._read, link) for link in self._links]
        _start_thread(self._send_heartbeats)

    def send(self, name: str, content: bytes) -> None:
        """Send to every other process. Each name is used once."""
        for link in self._links:
            link.send(name, content)

    def receive(self, name: str) -> bytes:
        """Wait for the message of this name."""
        with self._arrival:
            self._arrival.wait_for(lambda: name in self._inbox)
            return self._inbox.pop(name)

    def report_failure(self, reason: str) -> None:
        """Tell the others why the job ends."""
        self.send(_FAILURE, reason.encode(errors="backslashreplace"))

    def close(self) -> None:
        """Wait until every process has finished."""
        if self.rank:
            self.send(_GOODBYE, b"")
        for reader in self._readers:
            reader.join()
        if not self.rank:
            self.send(_GOODBYE, b"")

    def _send_heartbeats(self) -> None:
        while True:
            self.send(_HEARTBEAT, b"")
            time.sleep(_HEARTBEAT_S)

    def _read(self, link: _Link) -> None:
        peer = f"process {link.rank}" if link.rank else "process 0, the coordinator,"
        try:
            with link.connection.makefile("rb") as stream:
                while (message := _next_message(stream))[0] != _GOODBYE:
                    self._deliver(*message, link)
        except TimeoutError:
            self._report_loss(f"{peer} is lost: silent for {self._patience_s:g} s.")
        except OSError:
            self._report_loss(f"{peer} is lost.")

    def _deliver(self, name: str, content: bytes, source: _Link) -> None:
        if name == _HEARTBEAT:
            return
        for link in self._links:
            if link is not source:
                link.send(name, content)
        if name == _FAILURE:
            self._on_failure(content.decode())
        with self._arrival:
            self._inbox[name] = content
            self._arrival.notify_all()

    def _report_loss(self, cause: str) -> None:
        reason = f"{cause} Run the job again; optimize and sweep go on from their checkpoints."
        self.report_failure(reason)
        self._on_failure(reason)


def _start_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _next_message(stream: BinaryIO) -> tuple[str, bytes]:
    def read_exactly(count: int) -> bytes:
        if len(content := stream.read(count)) < count:
            raise ConnectionError
        return content

    name_length, length = _HEADER.unpack(read_exactly(_HEADER.size))
    return read_exactly(name_length).decode(), read_exactly(length)


def _accept(address: tuple[str, int], size: int) -> dict[int, socket.socket]:
    """Process 0's connections, by rank. Given a loopback address, it listens only there."""
    host, port = address
    family, *_, resolved = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    is_local = host in ("localhost", "::1") or host.startswith("127.")
    peers: dict[int, socket.socket] = {}
    with socket.create_server(resolved if is_local else ("", port), family=family) as server:
        server.settimeout(_JOIN_TIMEOUT_S)
        while len(peers) < size - 1:
            connection = server.accept()[0]
            magic, rank, their_size = _hello_from(connection)
            if magic != _MAGIC:
                connection.close()
            elif rank in peers or their_size != size:
                raise RankError(
                    f"a process joined as number {rank} of {their_size}, which is taken or of "
                    "another job."
                )
            else:
                peers[rank] = connection
    for connection in peers.values():
        connection.sendall(_MAGIC)
    return peers


def _hello_from(connection: socket.socket) -> tuple[bytes, int, int]:
    connection.settimeout(5)
    try:
        with connection.makefile("rb") as stream:
            return _HELLO.unpack(stream.read(_HELLO.size))
    except OSError, struct.error:  # another program has connected to this port
        return b"", 0, 0


def _connect(address: tuple[str, int], rank: int, size: int) -> socket.socket:
    """The connection to process 0, which may start later, once all have joined."""
    deadline_s = time.monotonic() + _JOIN_TIMEOUT_S
    while True:
        try:
            connection = socket.create_connection(address, _JOIN_TIMEOUT_S)
            break
        except ConnectionRefusedError:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(_HEARTBEAT_S)
    connection.sendall(_HELLO.pack(_MAGIC, rank, size))
    with connection.makefile("rb", buffering=0) as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise ConnectionError("process 0 refused this one")
    return connection
