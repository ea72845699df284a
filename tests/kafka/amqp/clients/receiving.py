"""Scenarios for streams, subscriptions, queues, filters and redirects."""

import random
import sys

from proton import Delivery, Endpoint, Link, Message  # type: ignore[import]

from client import (
    ADDRESS,
    PORTS,
    Client,
    Received,
    Receiver,
    Sender,
    close,
    condition_of,
    say,
    until,
)


def offsets(taken: list[Received]) -> list[int]:
    return [received.offset for received in taken]


def credit() -> None:
    client = Client()
    none, five, every = (Receiver(client, str(credit), credit=credit) for credit in (0, 5, 1_000_000))
    assert offsets(every.take(3000)) == list(range(3000))
    assert offsets(five.take(5)) == list(range(5))
    every.link.drain(0)
    until(lambda: not every.link.draining())
    assert (none.inbox, five.inbox, every.inbox) == ([], [], [])
    none.link.drain(5000)
    until(lambda: not none.link.draining())
    assert offsets(none.inbox) == list(range(3000))


def cycles() -> None:
    client = Client()
    for _ in range(10):
        links = [client.session.receiver(str(number)) for number in range(100)]
        for link in links:
            link.source.address = ADDRESS
            link.flow(1)
            link.open()
        until(lambda: all(link.queued for link in links))  # noqa: B023
        for link in links:
            link.close()
        until(lambda: all(link.state & Endpoint.REMOTE_CLOSED for link in links))  # noqa: B023
        for link in links:
            link.free()
    Receiver(client).take(5)
    say("holding")
    until(lambda: False)


def stealing() -> None:
    first = Receiver(Client(), kind="subscription", credit=3)
    first.accept(1)
    for port in PORTS:
        first.take(2)
        second = Receiver(Client(port=port), kind="subscription", credit=2)
        assert condition_of(first.link) == "amqp:link:stolen"
        until(lambda: len(second.inbox) == 2)  # noqa: B023
        assert offsets(second.inbox) == [1, 2]
        first = second
    sender = Sender(Client())
    Sender(Client(port=PORTS[-1]))
    assert condition_of(sender.link) == "amqp:link:stolen"
    stranger = Receiver(Client(login=("ada", "secret")), kind="subscription")
    assert stranger.next().offset == 0 and not first.link.remote_condition
    say("holding")
    until(lambda: False)


def leave_a_gap() -> None:
    client = Client()
    for received in Receiver(client, kind="subscription").take(5):
        if received.offset in (0, 1, 3):
            received.settle()
    client.close()


def resume_and_unsubscribe() -> None:
    receiver = Receiver(Client(), kind="subscription")
    assert offsets(receiver.take(5)) == [2, 3, 4, 5, 6]
    close(receiver.link)


def outcomes() -> None:
    client = Client()
    receiver = Receiver(client, kind="subscription")
    taken = receiver.take(5)
    taken[0].settle(Delivery.RELEASED)
    again = receiver.next()
    assert (again.offset, again.tag, again.message.delivery_count) == (0, taken[0].tag, 0)
    again.settle(Delivery.MODIFIED)
    again = receiver.next()
    assert again.message.delivery_count == 0
    again.delivery.settle()
    again = receiver.next()
    assert again.message.delivery_count == 1
    again.settle()
    taken[1].settle(Delivery.REJECTED)
    taken[2].settle(Delivery.MODIFIED, not_here=True)
    taken[4].settle()
    # The fourth makes its receiver crash each time.
    for count in (1, 2):
        client.close()
        client = Client()
        taken = Receiver(client, kind="subscription").take(2)
        assert (taken[0].offset, taken[0].message.delivery_count) == (3, count)
        taken[1].settle()
    client.close()


def commit_first() -> None:
    """Says when it has heard of record 0 being finished, in the mode that the argument names."""
    is_settled = sys.argv[4] == "settled"
    modes = (Link.SND_SETTLED, Link.RCV_FIRST) if is_settled else (Link.SND_UNSETTLED, Link.RCV_SECOND)
    receiver = Receiver(Client(), address=f"{ADDRESS}/group.id/{ADDRESS}.{sys.argv[4]}", credit=1, modes=modes)
    delivery = receiver.next().delivery
    if not is_settled:
        delivery.update(Delivery.ACCEPTED)
    until(lambda: delivery.settled)
    say("finished")


def filters() -> None:
    a, b = Client("a"), Client("b")
    chosen = Receiver(a, "chosen", selector="color = 'red' AND n > 1")
    unknown = Receiver(a, "unknown", selector="NOT (absent = 1) OR last")
    others = Receiver(a, "others", no_local=True)
    chosen.link.remote_source.filter.next()
    assert list(chosen.link.remote_source.filter.get_object()) == ["first"]
    Sender(a).send_all([Message(body=f"a{n}", properties={"color": "red", "n": n}) for n in (1, 2)])
    Sender(b).send_all([Message(body="b", properties={"color": "red", "n": 3, "last": True})])
    assert chosen.accept(3) == [b"kafka2", "a2", "b"]
    assert unknown.accept(1) == ["b"]
    assert others.accept(3) == [b"kafka1", b"kafka2", "b"]
    assert condition_of(Receiver(a, "bad", selector="color ==").link) == "amqp:invalid-field"
    assert condition_of(Receiver(a, "local", kind="queue", no_local=True).link) == "amqp:precondition-failed"
    Receiver(a, "queue", kind="queue", selector="n = 1")
    assert condition_of(Receiver(a, "differs", kind="queue").link) == "amqp:precondition-failed"


def keys_in_order() -> None:
    """Links come and go, and release at random, while 2,000 records of 100 keys are taken."""
    chance, client = random.Random(1), Client()
    receivers = [Receiver(client, f"first{number}", kind="queue", credit=10) for number in range(5)]
    holding: dict[Receiver, list[Received]] = {}
    accepted: dict[bytes, list[int]] = {}
    used, rounds = set(), 0
    while sum(map(len, accepted.values())) < 2000:
        until(lambda: any(receiver.inbox or holding.get(receiver) for receiver in receivers))
        for receiver in receivers:
            holding.setdefault(receiver, []).extend(receiver.take(len(receiver.inbox)))
        keys = [received.message.annotations["x-opt-kafka-key"] for held in holding.values() for received in held]
        assert len(keys) == len(set(keys)), "a key is out twice"
        for receiver in receivers:
            for received in [received for received in holding[receiver] if chance.random() < 0.7]:
                holding[receiver].remove(received)
                used.add(receiver)
                receiver.link.flow(1)
                if chance.random() < 0.2:
                    received.settle(Delivery.RELEASED)
                else:
                    received.settle()
                    key = received.message.annotations["x-opt-kafka-key"]
                    accepted.setdefault(key, []).append(int(received.message.body))
        rounds += 1
        if rounds % 10 == 0:
            gone = receivers.pop(0)
            del holding[gone]
            close(gone.link)
            receivers.append(Receiver(client, f"later{rounds}", kind="queue", credit=10))
    assert all(numbers == list(range(numbers[0], 2000, 100)) for numbers in accepted.values())
    assert len(used) > 5
    say("done")
    until(lambda: False)


def consume() -> None:
    """Accepts all that it gets and says its body, until the link or connection ends."""
    client = Client(sys.argv[4])
    receiver = Receiver(client, kind=sys.argv[5])
    say("attached")
    while client.is_connected and not receiver.link.remote_condition:
        until(lambda: receiver.inbox or not client.is_connected or receiver.link.remote_condition)
        for body in receiver.accept(len(receiver.inbox)):
            say(body.decode())
            receiver.link.flow(1)
    condition = receiver.link.remote_condition or client.connection.remote_condition
    say(f"ended {condition and condition.name} {condition and condition.info}")


def invited() -> None:
    client = Client("guest")
    until(lambda: client.session.state & Endpoint.REMOTE_ACTIVE)
    say("connected")
    until(lambda: client.connection.link_head(Endpoint.LOCAL_UNINIT))
    link = client.connection.link_head(Endpoint.LOCAL_UNINIT)
    receiver = Receiver(client, link=link)
    say(f"{link.name} {receiver.accept(1)[0].decode()}")
    say(condition_of(link))


def redirected() -> None:
    """Says the port that each container is sent to, by whichever balanced port it comes."""
    for container in (f"client{number}" for number in range(20)):
        places = set()
        for port in PORTS:
            client = Client(container, port)
            assert condition_of(client.connection) == "amqp:connection:redirect"
            info = client.connection.remote_condition.info
            places.add((info["network-host"], int(info["port"])))
            client.vanish()
        [(host, port)] = places
        direct = Client(container, port, host)
        assert Sender(direct).link.remote_target.address == ADDRESS
        direct.close()
        say(port)
