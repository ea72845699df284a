"""Scenarios for SASL, TLS, permissions and tokens. The fourth argument is a folder of certificates."""

import base64
import hmac
import json
import sys
import time
from typing import Any

import proton  # type: ignore[import]
from proton import Delivery, Message

from client import Client, Receiver, Sender, condition_of, until

KEY = b"a key of thirty-two bytes or more"


def tls(certificate: str | None = None) -> Any:
    domain = proton.SSLDomain(proton.SSLDomain.MODE_CLIENT)
    domain.set_trusted_ca_db(f"{sys.argv[4]}/ca.pem")
    domain.set_peer_authentication(proton.SSLDomain.VERIFY_PEER_NAME)
    if certificate:
        domain.set_credentials(f"{sys.argv[4]}/{certificate}.pem", f"{sys.argv[4]}/{certificate}.key", None)
    return domain


def token(subject: str, seconds: float, key: bytes = KEY, **claims: Any) -> str:
    def encode(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    parts = [{"alg": "HS256"}, {"sub": subject, "exp": time.time() + seconds, **claims}]
    signed = ".".join(encode(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{encode(hmac.digest(key, signed.encode(), 'sha256'))}"


def permissions() -> None:
    wrong = [("ada", "wrong"), ("nobody", "secret"), ("ada", token("ada", -1)), ("ada", token("ada", 99, b"other"))]
    for login in wrong:
        client = Client(login=login, tls=tls())
        until(lambda: client.sasl.outcome is not None)  # noqa: B023
        assert client.sasl.outcome == proton.SASL.AUTH
    outsiders = [Client(tls=tls()), Client(login=("ada", "secret")), Client(tls=tls("stranger"), mechanism="EXTERNAL")]
    for client in outsiders:
        until(lambda: client.transport.condition or not client.is_connected)  # noqa: B023
        assert not client.connection.state & proton.Endpoint.REMOTE_ACTIVE

    ada, bob = Client(login=("ada", "secret"), tls=tls()), Client(tls=tls("bob"), mechanism="EXTERNAL")
    Sender(ada).send_all([Message(body="from ada", user_id=b"ada")])
    assert Receiver(bob).accept(1) == ["from ada"]
    assert condition_of(Receiver(ada).link) == "amqp:unauthorized-access"
    assert condition_of(Sender(bob).link) == "amqp:unauthorized-access"
    assert Sender(bob, None, "relay").rejection_of(Message(address=sys.argv[3])) == "amqp:unauthorized-access"


def tokens() -> None:
    renewing = Client("renewing", login=("any", token("ada", 6)), tls=tls())
    lapsing = Client("lapsing", login=("any", token("ada", 7)), tls=tls())
    challenge, response = Receiver(renewing, "$auth.challenge"), Sender(renewing, None, "$auth.response")
    assert 0 < challenge.next().message.expiry_time - time.time() <= 6
    assert response.send(Message(body=token("ada", 600))).remote_state == Delivery.ACCEPTED
    assert response.rejection_of(Message(body=token("bob", 600))) == "amqp:unauthorized-access"
    assert condition_of(lapsing.connection) == "amqp:unauthorized-access"
    sender = Sender(renewing)
    sender.send_all([Message(body="renewed")])
    response.send_all([Message(body=token("ada", 600, send=["another"]))])
    assert condition_of(sender.link) == "amqp:unauthorized-access"
