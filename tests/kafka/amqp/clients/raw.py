"""Frames built by hand, for what no client library would send."""

import socket
import struct
from typing import Any

import proton  # type: ignore[import]
from proton import Described, Message, symbol, uint, ulong

from client import ADDRESS, PATIENCE_SECONDS, PORTS, Client, Sender

OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, CLOSE = 0x10, 0x11, 0x12, 0x13, 0x14, 0x15, 0x18
ACCEPTED, SOURCE, TARGET = 0x24, 0x28, 0x29


def described(code: int, *fields: Any) -> Any:
    return Described(ulong(code), list(fields))


def framed(body: bytes) -> bytes:
    return struct.pack(">IBBH", len(body) + 8, 2, 0, 0) + body


def frame(code: int, *fields: Any, payload: bytes = b"") -> bytes:
    data = proton.Data()
    data.put_object(described(code, *fields))
    return framed(bytes(data.encode()) + payload)


class Raw:
    def __init__(self, container: str = "raw", frame_bytes: int = 65536) -> None:
        self.socket = socket.create_connection(("127.0.0.1", PORTS[0]), timeout=PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.trickle(b"AMQP\x00\x01\x00\x00" + frame(OPEN, container, None, uint(frame_bytes)))
        self.trickle(frame(BEGIN, None, uint(0), uint(1000), uint(1000)))
        assert self.stream.read(8) == b"AMQP\x00\x01\x00\x00"

    def trickle(self, data: bytes) -> None:
        for byte in data:
            self.socket.sendall(bytes([byte]))

    def expect(self, code: int) -> list[Any]:
        """The fields of the next frame of this kind."""
        while True:
            body = self.stream.read(struct.unpack(">I", self.stream.read(4))[0] - 4)[4:]
            data = proton.Data()
            if body and data.decode(body) and (performative := data.get_object()).descriptor == code:
                return list(performative.value)

    def attach_sender(self, handle: int = 0) -> None:
        target = described(TARGET, ADDRESS)
        self.trickle(frame(ATTACH, f"in{handle}", uint(handle), False, None, None, None, target, None, False, uint(0)))
        self.expect(FLOW)

    def attach_subscription(self, unsettled: Any = None) -> list[Any]:
        source = described(SOURCE, ADDRESS, uint(2))
        self.trickle(frame(ATTACH, "out", uint(1), True, None, None, source, described(TARGET), unsettled))
        self.trickle(frame(FLOW, uint(0), uint(1000), uint(0), uint(1000), uint(1), uint(0), uint(10)))
        return self.expect(ATTACH)


def transfer(number: int, payload: bytes, more: bool = False, aborted: bool = False, handle: int = 0) -> bytes:
    fields = (uint(handle), uint(number), b"tag", uint(0), False, more, None, None, False, aborted)
    return frame(TRANSFER, *fields, payload=payload)


def split_and_aborted() -> None:
    raw = Raw()
    raw.attach_sender()
    body = Message(body=b"whole", inferred=True).encode()
    raw.trickle(transfer(0, body[:5], more=True) + transfer(0, b"", aborted=True))
    raw.trickle(transfer(1, body[:5], more=True) + transfer(1, body[5:]))
    _, first, _, settled, state = raw.expect(DISPOSITION)
    assert (first, settled, state.descriptor) == (1, True, ACCEPTED)
    raw.trickle(transfer(2, b"\x00\x53\x77\xb0\xff\xff\xff\xf0"))
    assert raw.expect(DISPOSITION)[4].value[0].value[0] == symbol("amqp:decode-error")


def resumed() -> None:
    first = Raw()
    first.attach_subscription()
    tags = [bytes(first.expect(TRANSFER)[2]) for _ in range(3)]
    assert len(set(tags)) == 3 and all(len(tag) <= 32 for tag in tags)
    second = Raw()
    assert second.attach_subscription({tags[0]: described(ACCEPTED), tags[1]: None})[7] == {}
    assert [bytes(second.expect(TRANSFER)[2]) for _ in range(2)] == tags[1:]


def hostile() -> None:
    bystander = Sender(Client())
    nested = b"\x45"
    while len(nested) < 63_000:
        nested = b"\xd0" + struct.pack(">II", len(nested) + 4, 1) + nested
    cases = [
        (framed(b"\x00\x53\x12" + nested), "amqp:decode-error"),
        (framed(b"\xb0\xff\xff\xff\xf0"), "amqp:decode-error"),
        (b"\xff\xff\xff\xff\x02\x00\x00\x00", "amqp:connection:framing-error"),
        (frame(OPEN, "again"), "amqp:illegal-state"),
        (b"", "amqp:resource-limit-exceeded"),
    ]
    for data, condition in cases:
        raw = Raw()
        raw.socket.sendall(data)
        assert raw.expect(CLOSE)[0].value[0] == symbol(condition)
        if data:
            bystander.send_all([Message(body=condition)])


def hoarding() -> None:
    """Begins 200 messages of 900 KB, and finishes none."""
    bystander, raw = Sender(Client()), Raw()
    try:
        for handle in range(200):
            raw.attach_sender(handle)
            raw.socket.sendall(transfer(handle, bytes(60_000), more=True, handle=handle) * 15)
    except (OSError, struct.error):
        bystander.send_all([Message(body="still served")])
    else:
        raise AssertionError("the server kept it all")
