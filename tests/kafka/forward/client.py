"""A Forward client that shares no code with Weir, and needs only the standard library."""

import socket
import ssl
import struct
import uuid
import zlib
from dataclasses import dataclass
from enum import IntEnum

PATIENCE_SECONDS = 120


class Kind(IntEnum):
    HELLO = 0
    HELLO_ACK = 1
    TYPED = 2
    RAW = 3
    SCHEMA_REQUEST = 4
    SCHEMA_RESPONSE = 5
    DEAD_LETTER = 6
    ACK = 7
    CONTROL = 8
    CLOSE = 9
    CLOSE_ACK = 10


PAUSE = struct.pack(">BI", 1, 1)
RESUME = struct.pack(">BI", 1, 0)


@dataclass
class Frame:
    kind: int
    txnr: int
    payload: bytes
    flags: int = 0
    version: int = 1

    def encode(self) -> bytes:
        numbers = (self.kind, self.flags, self.version, self.txnr, len(self.payload), zlib.crc32(self.payload))
        return struct.pack(">BBHIII", *numbers) + self.payload


def text(value: str) -> bytes:
    return struct.pack(">H", len(value.encode())) + value.encode()


def hello(catalog: str = "0", version: int = 1, schemas: tuple[int, ...] = ()) -> bytes:
    terms = struct.pack(f">IIBH{len(schemas)}Q", 64, 4096, 1, len(schemas), *schemas)
    return struct.pack(">H", version) + bytes(16) + text(catalog) + terms


def pack(value: object) -> bytes:
    """MessagePack in its widest forms, which no writer of Weir's uses. Bytes stand for themselves."""
    match value:
        case None:
            return b"\xc0"
        case bool():
            return b"\xc3" if value else b"\xc2"
        case int():
            return struct.pack(">Bq", 0xD3, value)
        case float():
            return struct.pack(">Bd", 0xCB, value)
        case str():
            return struct.pack(">BI", 0xDB, len(value.encode())) + value.encode()
        case list():
            return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(pack, value))
        case dict():
            return struct.pack(">BI", 0xDF, len(value)) + b"".join(pack(k) + pack(v) for k, v in value.items())
        case bytes():
            return value
    raise TypeError(type(value))


def typed(batch: uuid.UUID, records: list[dict[str, object]]) -> bytes:
    """A batch with one record for each map of tagged fields, at 03:04:05.25 on a clock two hours ahead of UTC."""
    created = [struct.pack(">BBbIq", 0xC7, 12, -1, 250_000_000, 1_767_323_045), 120]
    names = {"DeliveryId": "d", "AgentId": "agent", "SourceType": "t", "SourceName": "s", "RecordId": "r"}
    whole = [{**names, "HopCount": 2, "CreatedAt": created, "Fields": fields} for fields in records]
    return pack({"Records": whole, "Later": [1, {}], "CreatedAt": created, "BatchId": str(batch)})


def zstd(content: bytes, zero_blocks: int = 0) -> bytes:
    """A zstd frame (RFC 8878): runs of 128 KiB of zeros, and then `content` in a block that is stored as it is."""
    zeros = ((128 << 10) << 3 | 2).to_bytes(3, "little") + b"\0"
    return (
        bytes.fromhex("28b52ffd 00 58") + zeros * zero_blocks + (len(content) << 3 | 1).to_bytes(3, "little") + content
    )


class Client:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        plain = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.socket = tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain
        self.input = self.socket.makefile("rb")
        self.txnr = 1

    def open(self, payload: bytes | None = None) -> Client:
        answer = self.ask(Kind.HELLO, payload or hello())
        assert (answer.kind, answer.payload[0]) == (Kind.HELLO_ACK, 1), answer
        return self

    def send(self, kind: Kind, payload: bytes = b"", flags: int = 0) -> int:
        txnr, self.txnr = self.txnr, self.txnr % 0xFFFFFFFF + 1
        self.socket.sendall(Frame(kind, txnr, payload, flags).encode())
        return txnr

    def send_batch(self, kind: Kind, body: bytes, envelope: uuid.UUID | None = None, flags: int = 0) -> int:
        return self.send(kind, (envelope or uuid.uuid4()).bytes_le + body, flags)

    def receive(self) -> Frame | None:
        """None at the end of the connection."""
        try:
            header = self.input.read(16)
        except ConnectionResetError, ssl.SSLError:
            return None
        if not header:
            return None
        kind, flags, version, txnr, length, checksum = struct.unpack(">BBHIII", header)
        frame = Frame(kind, txnr, self.input.read(length), flags, version)
        assert (version, checksum) == (1, zlib.crc32(frame.payload)) and txnr != 0, frame
        return frame

    def expect(self, kind: Kind) -> Frame:
        frame = self.receive()
        assert frame and frame.kind == kind, frame
        return frame

    def reply_to(self, txnr: int) -> Frame:
        while (frame := self.receive()) and frame.kind == Kind.CONTROL:
            pass
        assert frame and frame.txnr == txnr, frame
        return frame

    def ask(self, kind: Kind, payload: bytes = b"") -> Frame:
        return self.reply_to(self.send(kind, payload))

    def deliver(self, kind: Kind, body: bytes, envelope: uuid.UUID | None = None, flags: int = 0) -> int:
        """Sends a batch, and gives the status of its Ack."""
        ack = self.reply_to(self.send_batch(kind, body, envelope, flags))
        assert ack.kind == Kind.ACK, ack
        return ack.payload[0]
