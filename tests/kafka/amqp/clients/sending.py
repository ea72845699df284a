"""Scenarios for senders, the message mapping and transactions."""

import sys
import uuid
from typing import Any

import proton  # type: ignore[import]
from proton import Delivery, Message, symbol
from proton.handlers import MessagingHandler, TransactionHandler  # type: ignore[import]
from proton.reactor import Container  # type: ignore[import]

from client import ADDRESS, PORTS, Client, Receiver, Sender, condition_of, say, until

SCALARS = {
    "null": None,
    "boolean": True,
    "ubyte": proton.ubyte(200),
    "ushort": proton.ushort(60000),
    "uint": proton.uint(4_000_000_000),
    "ulong": proton.ulong(2**64 - 1),
    "byte": proton.byte(-100),
    "short": proton.short(-30000),
    "int": proton.int32(-7),
    "long": -(2**62),
    "float": proton.float32(1.5),
    "double": 0.1,
    "decimal32": proton.decimal32(0x318004E2),
    "decimal64": proton.decimal64(0x31C0000000000007),
    "decimal128": proton.decimal128(b"\x30\x40" + bytes(13) + b"\x09"),
    "char": proton.char("é"),
    "timestamp": proton.timestamp(1_700_000_000_000),
    "uuid": uuid.UUID(int=5),
    "binary": b"\xff\x00",
    "string": "12",
    "symbol": symbol("s"),
}
FIELDS = {
    "id": uuid.UUID(int=9),
    "user_id": b"anonymous",
    "address": "to",
    "subject": "subject",
    "reply_to": "reply",
    "correlation_id": "correlation",
    "content_type": "text/plain",
    "content_encoding": "identity",
    "expiry_time": 4_000_000_000.0,
    "creation_time": 1_700_000_000.0,
    "group_id": "group",
    "group_sequence": 3,
    "reply_to_group_id": "replies",
    "durable": True,
    "priority": 7,
    "ttl": 3600.0,
}


def kafka(**parts: Any) -> dict[Any, Any]:
    return {symbol(f"x-opt-kafka-{name}"): value for name, value in parts.items()}


def round_trip() -> None:
    client = Client(frame_bytes=512)
    receiver, sender = Receiver(client), Sender(client)
    full = Message(body=b"data", inferred=True, properties=SCALARS, annotations={symbol("x-own"): [1, 2]}, **FIELDS)
    messages = [
        full,
        Message(body="text", annotations=kafka(key=b"key", partition=proton.int32(0)), group_id="ignored"),
        Message(body=b"binary", annotations={symbol("x-opt-partition-key"): "hub"}),
        Message(body={"map": [1, None]}),
        Message(body=[1, "two"], inferred=True),
        Message(),
        Message(annotations=kafka(key="gone", tombstone=True)),
        Message(body=bytes(range(256)) * 3600, inferred=True),
    ]
    sender.send_all([Message(body="expired", ttl=0.001)])
    receiver.link.close()
    sender.send_all(messages)
    back = [received.message for received in Receiver(client, "later").take(len(messages))]
    for sent, got in zip(messages, back, strict=True):
        assert (got.body, got.inferred) == (sent.body, sent.inferred), (sent, got)
    assert back[0].properties == SCALARS
    assert all(type(back[0].properties[name]) is type(value) for name, value in SCALARS.items())
    assert {name: getattr(back[0], name) for name in FIELDS} == FIELDS
    place = kafka(topic=ADDRESS, partition=0, offset=1, timestamp=1_700_000_000_000, key=b"group")
    assert dict(back[0].annotations) == {symbol("x-own"): [1, 2], **place}
    assert back[6].annotations["x-opt-kafka-tombstone"] is True


def placed() -> None:
    """Two messages in three name a partition."""
    notes = [{} if number % 3 == 2 else kafka(partition=proton.int32(number % 3)) for number in range(3000)]
    Sender(Client()).send_all([Message(body=f'{{"n":{n}}}', annotations=note) for n, note in enumerate(notes)])


def foreign() -> None:
    message = Receiver(Client()).next().message
    assert (message.body, message.inferred, message.priority) == (b"value", True, 4)
    assert message.properties == {"text": "last", "bytes": b"\xff", "null": None}


def refusals() -> None:
    client = Client()
    assert condition_of(Sender(client, "nowhere", "unlisted").link) == "amqp:not-found"
    for hidden in ["absent", "amqp.sessions"]:
        assert condition_of(Receiver(client, hidden, ADDRESS.replace(".in", f".{hidden}")).link) == "amqp:not-found"
    dynamic = client.session.receiver("dynamic")
    dynamic.source.dynamic = True
    dynamic.open()
    assert condition_of(dynamic) == "amqp:not-implemented"
    sender = Sender(client)
    assert sender.rejection_of(Message(properties={"amqp.subject": "forged"})) == "amqp:invalid-field"
    assert sender.rejection_of(Message(annotations=kafka(partition=proton.int32(9)))) == "amqp:invalid-field"
    assert sender.rejection_of(Message(user_id=b"somebody")) == "amqp:unauthorized-access"
    assert sender.rejection_of(Message(body="not JSON")) == "amqp:invalid-field"
    assert sender.rejection_of(Message(body=f'{{"pad": "{"x" * 20000}"}}')) == "amqp:link:message-size-exceeded"
    sender.send_all([Message(body='{"n": 1, "card": "4111"}')])
    relay = Sender(client, None, "relay")
    assert relay.rejection_of(Message(body="{}")) == "amqp:invalid-field"
    assert relay.rejection_of(Message(body="{}", address="nowhere")) == "amqp:not-found"
    assert relay.rejection_of(Message(body="{}", address=ADDRESS.replace(".in", ".absent"))) == "amqp:not-found"
    relay.send_all([Message(body='{"n": 2}', address=ADDRESS)])
    sender.link.send(Message(body=bytes(1_100_000)))
    assert condition_of(sender.link) == "amqp:link:message-size-exceeded"


def settled() -> None:
    client = Client()
    sender = Sender(client, settled=True)
    for number in range(2500):
        until(lambda: sender.link.credit > 0)
        sender.link.send(Message(body=str(number)))
    client.close()


def one_outcome() -> None:
    sender = Sender(Client())
    say("attached")
    delivery = sender.send(Message(body="only"))
    say(f"{delivery.remote_state} {delivery.remote.failed}")


def flood() -> None:
    """Says the number of each message that is accepted, until the server has gone."""
    client = Client()
    sender, waiting, count = Sender(client), {}, 0
    while client.is_connected:
        while sender.link.credit > 0 and len(waiting) < 200:
            waiting[count] = sender.link.send(Message(body=f'{{"n":{count}}}', group_id=str(count)))
            count += 1
        until(lambda: not client.is_connected or any(delivery.settled for delivery in waiting.values()))
        for number in [number for number, delivery in waiting.items() if delivery.settled]:
            if waiting.pop(number).remote_state == Delivery.ACCEPTED:
                say(number)


class Transacting(MessagingHandler, TransactionHandler):  # type: ignore[misc]
    """Takes a message, and sends one to each of two addresses, in a transaction that ends as the argument says."""

    def __init__(self, ending: str) -> None:
        super().__init__(prefetch=0, auto_accept=False)
        self.ending, self.answers = ending, 0

    def on_start(self, event: Any) -> None:
        self.connection = event.container.connect(f"127.0.0.1:{PORTS[0]}", reconnect=False)
        self.relay = event.container.create_sender(self.connection, None)
        self.receiver = event.container.create_receiver(self.connection, f"{ADDRESS}/group.id/{ADDRESS}")
        event.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event: Any) -> None:
        self.transaction = event.transaction
        self.receiver.flow(1)

    def on_message(self, event: Any) -> None:
        assert event.message.annotations["x-opt-kafka-offset"] == 0
        self.transaction.accept(event.delivery)
        second = "absent" if self.ending == "fail" else "two"
        for suffix in ["one", second]:
            self.transaction.send(self.relay, Message(body=self.ending, address=ADDRESS.replace(".in", f".{suffix}")))

    def on_settled(self, event: Any) -> None:
        self.answers += event.link == self.relay
        if self.answers == 2 and event.link == self.relay:
            if self.ending == "hang":
                say("sent")
            elif self.ending == "timeout":
                event.container.schedule(1.0, self)
            elif self.ending == "abort":
                self.transaction.abort()
            else:
                self.transaction.commit()

    def on_timer_task(self, event: Any) -> None:
        self.transaction.commit()

    def finish(self, result: str) -> None:
        say(result)
        self.connection.close()

    def on_transaction_committed(self, event: Any) -> None:
        self.finish("committed")

    def on_transaction_aborted(self, event: Any) -> None:
        self.finish("aborted")

    def on_transaction_commit_failed(self, event: Any) -> None:
        self.finish(event.delivery.remote.condition.name)

    def on_connection_error(self, event: Any) -> None:
        self.finish(event.connection.remote_condition.name)


def transaction() -> None:
    Container(Transacting(sys.argv[4])).run()
