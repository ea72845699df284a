"""What a forwarder does and must see. Usage: scenarios.py NAME PORT [ARGUMENT]

The test that starts a scenario judges what is in Kafka.
"""

import contextlib
import random
import ssl
import struct
import sys
import threading
import uuid

from client import PAUSE, RESUME, Client, Frame, Kind, hello, text, typed, zstd

BATCH = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")


def wait_for_the_test() -> None:
    print("waiting", flush=True)
    sys.stdin.readline()


def every_kind_of_batch(port: int) -> None:
    client = Client(port)
    assert client.ask(Kind.HELLO, hello(schemas=(7,))).payload.endswith(struct.pack(">BHQH", 1, 1, 7, 0))
    client.send(Kind.SCHEMA_RESPONSE, struct.pack(">QB", 7, 1) + b"{}")
    assert client.ask(Kind.SCHEMA_REQUEST, struct.pack(">Q", 7)).payload == struct.pack(">QB", 7, 1) + b"{}"
    client.txnr = 0xFFFFFFFF
    first: dict[str, object] = {
        "level": [3, "warn"],
        "card": [7, "4111.0"],
        "in": [8, {"é": [9, [[1, -3], [2, 1.5], None]]}],
    }
    assert client.deliver(Kind.TYPED, typed(BATCH, [first, {"level": [3, "debug"]}, {"ok": [0, True]}])) == 0
    assert client.deliver(Kind.TYPED, typed(uuid.uuid4(), [{"level": [3, "debug"]}])) == 0
    assert client.deliver(Kind.TYPED, typed(uuid.uuid4(), [])) == 0
    assert client.deliver(Kind.RAW, zstd(b'{"raw": 1}'), flags=1) == 0
    assert client.deliver(Kind.RAW, b"not JSON") == 0
    last, close = client.send_batch(Kind.RAW, b'{"raw": "' + b"x" * 900_000 + b'"}'), client.send(Kind.CLOSE)
    assert client.reply_to(last).payload[0] == 0
    assert client.reply_to(close).kind == Kind.CLOSE_ACK
    assert client.receive() is None


def lines(port: int) -> None:
    assert Client(port).open().deliver(Kind.TYPED, zstd(b'{"n":1}\r\n\n{"n":2}\n'), BATCH) == 0


def numbered(port: int, number: str) -> None:
    """One batch, under a new envelope each time, as the reference agent retries."""
    assert Client(port).open().deliver(Kind.TYPED, typed(uuid.UUID(int=int(number)), [{"n": [1, int(number)]}])) == 0


def unanswered(port: int, number: str) -> None:
    client = Client(port).open()
    client.send_batch(Kind.TYPED, typed(uuid.UUID(int=int(number)), [{"n": [1, int(number)]}]))
    assert client.receive() is None


def repeats(port: int) -> None:
    """Kafka is down until the test goes on."""
    clients = [Client(port).open() for _ in range(3)]
    sent = [client.send_batch(Kind.RAW, b"once", BATCH) for client in clients]
    for client in clients:
        assert client.ask(Kind.SCHEMA_REQUEST, bytes(8)).kind == Kind.SCHEMA_RESPONSE
    wait_for_the_test()
    assert [client.reply_to(txnr).payload[0] for client, txnr in zip(clients, sent, strict=True)] == [0, 0, 0]
    assert Client(port).open().deliver(Kind.RAW, b"once", BATCH) == 0


def fails_and_then_succeeds(port: int) -> None:
    body = typed(BATCH, [{"n": [1, 1]}])
    assert Client(port).open().deliver(Kind.TYPED, body) == 3
    wait_for_the_test()
    assert Client(port).open().deliver(Kind.TYPED, body) == 0


def bad_input(port: int) -> None:
    bystander = Client(port).open(hello("7"))
    good = Frame(Kind.RAW, 2, bytes(17)).encode()
    for fatal in [
        Frame(11, 2, b"").encode(),
        Frame(Kind.RAW, 0, bytes(17)).encode(),
        Frame(Kind.RAW, 2, bytes(17), version=2).encode(),
        Frame(Kind.RAW, 2, bytes(15)).encode(),
        Frame(Kind.HELLO, 2, hello("7")).encode(),
        good[:-1] + b"!",
        good[:8] + struct.pack(">II", (1 << 20) - 15, 0),
    ]:
        client = Client(port).open(hello("7"))
        client.socket.sendall(fatal)
        assert client.receive() is None, fatal
    early = Client(port)
    early.socket.sendall(good)
    assert early.receive() is None
    for refused, reason in [(hello("8"), b"catalog"), (hello("7", version=2), b"version")]:
        client = Client(port)
        answer = client.ask(Kind.HELLO, refused).payload
        assert answer[0] == 0 and reason in answer and client.receive() is None

    nested: object = None
    for _ in range(65):
        nested = [9, [nested]]
    for body in [typed(BATCH, [{"a": [1, 1]}, {"planted": "untagged"}]), typed(BATCH, [{"a": nested}]), zstd(b"", 129)]:
        assert bystander.deliver(Kind.TYPED, body) == 0
    bystander.send(Kind.DEAD_LETTER, BATCH.bytes_le + text("its own") + b"hi")
    assert bystander.deliver(Kind.RAW, b"still here") == 0


def unstorable(port: int) -> None:
    client, noise = Client(port).open(), b"\0" + random.Random(1).randbytes(5000)
    assert [client.deliver(Kind.TYPED, noise, BATCH) for _ in range(2)] == [1, 1]
    assert client.deliver(Kind.RAW, b"still here") == 0


def flood(port: int, batches: str) -> None:
    """Overruns the window and ignores the throttle, while Kafka is down until the test goes on."""
    client, statuses = Client(port).open(), {}

    def send_all() -> None:
        for number in range(int(batches)):
            client.send_batch(Kind.RAW, b"%d " % number + bytes(200_000), uuid.UUID(int=number))

    sender = threading.Thread(target=send_all, daemon=True)
    sender.start()
    assert client.expect(Kind.CONTROL).payload == PAUSE
    late = client.expect(Kind.ACK)
    assert late.payload[0] == 3 and sender.is_alive()
    statuses[late.txnr] = 3
    wait_for_the_test()
    control = PAUSE
    while len(statuses) < int(batches) or control != RESUME:
        frame = client.receive()
        assert frame
        if frame.kind == Kind.CONTROL:
            control = frame.payload
        else:
            statuses[frame.txnr] = frame.payload[0]
    for number in [txnr - 2 for txnr, status in statuses.items() if status != 0]:
        assert client.deliver(Kind.RAW, b"%d " % number + bytes(200_000), uuid.UUID(int=number)) == 0


def closed_in_order(port: int) -> None:
    """The test stops Weir while Kafka holds this batch's answer back."""
    client = Client(port).open()
    txnr = client.send_batch(Kind.RAW, b"last")
    client.ask(Kind.SCHEMA_REQUEST, bytes(8))
    wait_for_the_test()
    assert client.expect(Kind.CONTROL).payload == PAUSE
    wait_for_the_test()
    ack = client.expect(Kind.ACK)
    assert (ack.txnr, ack.payload[0]) == (txnr, 0)
    client.socket.sendall(Frame(Kind.CLOSE_ACK, client.expect(Kind.CLOSE).txnr, b"").encode())
    assert client.receive() is None


def limits(port: int) -> None:
    """The listener takes two connections, and finds them idle soon."""
    silent, idle = Client(port), Client(port).open()
    assert Client(port).receive() is None
    assert idle.expect(Kind.CONTROL).payload == PAUSE
    idle.expect(Kind.CLOSE)
    assert idle.receive() is None and silent.receive() is None
    Client(port).open()


def certificates(port: int, folder: str) -> None:
    def context(name: str | None) -> ssl.SSLContext:
        tls = ssl.create_default_context(cafile=f"{folder}/ca.pem")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if name:
            tls.load_cert_chain(f"{folder}/{name}.pem", f"{folder}/{name}.key")
        return tls

    for tls in [context(None), context("stranger"), None]:
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            client = Client(port, tls)
            client.send(Kind.HELLO, hello())
            assert client.input.read(1) != bytes([Kind.HELLO_ACK])
    assert Client(port, context("weir")).open().deliver(Kind.RAW, b"trusted" * 50_000) == 0


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]), *sys.argv[3:])
