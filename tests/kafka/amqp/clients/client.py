"""Qpid Proton's protocol engine on plain sockets, so that a scenario reads from top to bottom."""

import select
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

import proton  # type: ignore[import]
from proton import Delivery, Described, Endpoint, Message, symbol

PATIENCE_SECONDS = 100
PORTS = [int(port) for port in sys.argv[2].split(",")]
ADDRESS = sys.argv[3]
CLIENTS: list["Client"] = []


def until(condition: Callable[[], object]) -> None:
    """Moves every client's bytes until the condition holds."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        for client in CLIENTS:
            client.pump()
        if condition():
            return
        assert time.monotonic() < deadline, "gave up waiting"
        if not any(client.transport.pending() > 0 for client in CLIENTS):
            select.select([client.socket for client in CLIENTS if client.is_connected], [], [], 0.02)


def say(line: object) -> None:
    print(line, flush=True)


def condition_of(endpoint: Any) -> str:
    """Waits for the server to end a link or connection, and gives its reason."""
    until(lambda: endpoint.remote_condition)
    return str(endpoint.remote_condition.name)


class Client:
    def __init__(
        self,
        container: str = "client",
        port: int = PORTS[0],
        host: str = "127.0.0.1",
        login: tuple[str, str] | None = None,
        tls: Any = None,
        mechanism: str = "ANONYMOUS",
        frame_bytes: int = 0,
    ) -> None:
        self.socket = socket.create_connection((host, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.is_connected = True
        self.connection = proton.Connection()
        self.connection.container = container
        self.transport = proton.Transport()
        if frame_bytes:
            self.transport.max_frame_size = frame_bytes
        self.sasl = self.transport.sasl()
        self.sasl.allow_insecure_mechs = True
        self.sasl.allowed_mechs("PLAIN" if login else mechanism)
        if login:
            self.connection.user, self.connection.password = login
        if tls:
            self.tls = proton.SSL(self.transport, tls)
            self.tls.peer_hostname = "localhost"
        self.transport.bind(self.connection)
        self.connection.open()
        self.session = self.connection.session()
        self.session.open()
        self.receivers: list[Receiver] = []
        CLIENTS.append(self)

    def pump(self) -> None:
        self.transport.tick(time.monotonic())
        try:
            while self.is_connected and self.transport.pending() > 0:
                self.transport.pop(self.socket.send(self.transport.peek(self.transport.pending())))
        except OSError:
            pass
        try:
            while self.is_connected and self.transport.capacity() > 0:
                data = self.socket.recv(self.transport.capacity())
                self.is_connected = bool(data)
                self.transport.push(data) if data else self.transport.close_tail()
        except BlockingIOError:
            pass
        except OSError:
            self.is_connected = False
        # After the server's `close`, Proton takes no more input, and so would never see the socket end.
        self.is_connected &= self.transport.capacity() >= 0
        for receiver in self.receivers:
            receiver.collect()

    def close(self) -> None:
        self.connection.close()
        until(lambda: self.connection.state & Endpoint.REMOTE_CLOSED)
        self.vanish()

    def vanish(self) -> None:
        """As if the process had been killed."""
        CLIENTS.remove(self)
        self.socket.close()


def attach(link: Any) -> None:
    link.open()
    until(lambda: not link.state & Endpoint.REMOTE_UNINIT)


def close(link: Any) -> None:
    link.close()
    until(lambda: link.state & Endpoint.REMOTE_CLOSED)


class Sender:
    def __init__(
        self, client: Client, address: str | None = ADDRESS, name: str = "sender", settled: bool = False
    ) -> None:
        self.link = client.session.sender(name)
        self.link.target.address = address
        if settled:
            self.link.snd_settle_mode = proton.Link.SND_SETTLED
        attach(self.link)

    def send(self, message: Any) -> Any:
        """Gives the delivery, once it has its outcome."""
        delivery = self.link.send(message)
        until(lambda: delivery.settled)
        return delivery

    def send_all(self, messages: list[Any]) -> None:
        deliveries = [self.link.send(message) for message in messages]
        until(lambda: all(delivery.settled for delivery in deliveries))
        assert {delivery.remote_state for delivery in deliveries} == {Delivery.ACCEPTED}

    def rejection_of(self, message: Any) -> str:
        delivery = self.send(message)
        assert delivery.remote_state == Delivery.REJECTED, delivery.remote_state
        return str(delivery.remote.condition.name)


class Received:
    def __init__(self, delivery: Any, message: Any) -> None:
        self.delivery, self.message, self.tag = delivery, message, delivery.tag
        self.offset: int = (message.annotations or {}).get("x-opt-kafka-offset", -1)

    def settle(self, outcome: Any = Delivery.ACCEPTED, failed: bool = False, not_here: bool = False) -> None:
        self.delivery.local.failed, self.delivery.local.undeliverable = failed, not_here
        self.delivery.update(outcome)
        self.delivery.settle()


class Receiver:
    def __init__(
        self,
        client: Client,
        name: str = "receiver",
        address: str = ADDRESS,
        credit: int = 1000,
        kind: str = "stream",
        selector: str | None = None,
        no_local: bool = False,
        modes: tuple[int, int] = (proton.Link.SND_MIXED, proton.Link.RCV_FIRST),
        link: Any = None,
    ) -> None:
        self.link = link or client.session.receiver(name)
        self.link.source.address = address
        self.link.snd_settle_mode, self.link.rcv_settle_mode = modes
        if kind == "subscription":
            self.link.source.durability = proton.Terminus.DELIVERIES
        if kind == "queue":
            self.link.source.distribution_mode = proton.Terminus.DIST_MODE_MOVE
        filters = {symbol("unknown"): Described(symbol("example:unknown"), "ignored")}
        if selector:
            filters[symbol("first")] = Described(symbol("apache.org:selector-filter:string"), selector)
        if no_local:
            filters[symbol("second")] = Described(proton.ulong(0x468C00000003), [])
        self.link.source.filter.put_dict(filters)
        self.inbox: list[Received] = []
        client.receivers.append(self)
        self.link.flow(credit)
        attach(self.link)

    def collect(self) -> None:
        while (delivery := self.link.current) and not delivery.partial:
            message = Message()
            message.decode(self.link.recv(delivery.pending))
            self.link.advance()
            self.inbox.append(Received(delivery, message))

    def take(self, count: int) -> list[Received]:
        until(lambda: len(self.inbox) >= count)
        taken, self.inbox = self.inbox[:count], self.inbox[count:]
        return taken

    def next(self) -> Received:
        return self.take(1)[0]

    def accept(self, count: int) -> list[Any]:
        """Gives the bodies."""
        taken = self.take(count)
        for received in taken:
            received.settle()
        return [received.message.body for received in taken]
