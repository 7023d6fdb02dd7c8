"""Publishes events, the present state and Home Assistant's discovery to a broker."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ..core.errors import MotError
from .history import Stored
from .settings import Mqtt
from .status import Status
from .topics import OFFLINE, Topics
from .webhook import tls_for

TIMEOUT_SECONDS, KEEPALIVE_SECONDS = 10.0, 15
STATE_SECONDS = 1.0


class Publisher:
    """It speaks MQTT 5, in which a broker that refuses a message says so. In 3.1.1 it would confirm it, and drop it."""

    at_once = 100

    def __init__(self, settings: Mqtt, identity: str, status: Callable[[], Status]) -> None:
        self._settings, self._status, self._topics = settings, status, Topics(settings, identity)
        self._tls = tls_for(settings.endpoint) if settings.endpoint.encrypted else None
        self._client: Client | None = None
        self._changed = threading.Condition()
        self._open, self._confirmed = False, 0  # whether the broker has answered, and how many messages it has taken
        self._fault: str | None = None
        self._retained: dict[str, str] = {}  # what the broker holds, by topic
        self._found: list[str] = []  # the topics of discovery that it held from earlier runs
        self._due = 0.0

    def send(self, events: Sequence[Stored]) -> None:
        if not self._client:
            self._connect()
        self._publish([(self._topics.of_event(event), json.dumps(event.as_dict())) for event in events], False)
        if time.monotonic() >= self._due:
            self._due, wanted = time.monotonic() + STATE_SECONDS, self._topics.retained(self._status())
            while self._found:
                self._retained.setdefault(self._found.pop(), "unknown")
            changed = [(topic, text) for topic, text in wanted.items() if self._retained.get(topic) != text]
            # An empty message takes a retained one away, and with it the entity of a zone that has gone.
            self._publish([*changed, *((topic, "") for topic in self._retained.keys() - wanted.keys())], True)
            self._retained = wanted

    def close(self) -> None:
        if self._client:
            with suppress(MotError):
                self._publish([(self._topics.status, OFFLINE)] if self._open and not self._fault else [], True)
            self._client.disconnect()
            self._client.loop_stop()
            self._client = None

    def _connect(self) -> None:
        to = self._settings.endpoint
        client = Client(CallbackAPIVersion.VERSION2, self._topics.node, protocol=MQTTv5, reconnect_on_failure=False)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message
        client.will_set(self._topics.status, OFFLINE, qos=1, retain=True)
        client.max_inflight_messages_set(10)  # the least that common brokers allow
        if to.user:
            client.username_pw_set(to.user, to.password)
        if self._tls:
            client.tls_set_context(self._tls)
        self._open, self._fault, self._retained, self._due = False, None, {}, 0.0
        client.connect(to.host, to.port, KEEPALIVE_SECONDS)
        self._client = client
        client.loop_start()
        self._wait(lambda: self._open)
        if self._topics.discovered:
            client.subscribe(self._topics.discovered)

    def _publish(self, messages: Sequence[tuple[str, str]], retain: bool) -> None:
        assert self._client
        expected = self._confirmed + len(messages)
        for topic, text in messages:
            self._client.publish(topic, text, qos=1, retain=retain)
        self._wait(lambda: self._confirmed >= expected)

    def _wait(self, done: Callable[[], bool]) -> None:
        with self._changed:
            while not (done() or self._fault):
                if not self._changed.wait(TIMEOUT_SECONDS):
                    self._fault = f"the broker has not answered for {TIMEOUT_SECONDS:g} s"
            if self._fault:
                raise MotError(self._fault)

    def _on_connect(self, _client: Client, _data: object, _flags: object, reason: ReasonCode, _more: object) -> None:
        self._note(f"the broker refused the connection ({reason})" if reason.is_failure else None, opened=True)

    def _on_disconnect(self, *_: object) -> None:
        self._note("the connection to the broker was lost")

    def _on_publish(self, _client: Client, _data: object, _number: int, reason: ReasonCode, _more: object) -> None:
        self._note(f"the broker refused a message ({reason})" if reason.is_failure else None, confirmed=1)

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        if message.retain:
            self._found.append(message.topic)

    def _note(self, fault: str | None, opened: bool = False, confirmed: int = 0) -> None:
        with self._changed:
            self._fault, self._open = self._fault or fault, self._open or opened
            self._confirmed += confirmed
            self._changed.notify_all()
