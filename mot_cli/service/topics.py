"""The MQTT topics, and the messages by which Home Assistant discovers what they hold."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from urllib.parse import quote

from ..core.version import __version__
from .history import Stored
from .settings import Mqtt
from .status import Status

REMEMBERED_NAMES = 4096
ONLINE, OFFLINE = "online", "offline"
_COUNT = {"state_class": "total_increasing"}  # Home Assistant takes its fall at midnight for a new cycle
_LEVEL = {"state_class": "measurement", "unit_of_measurement": "people"}


class Topics:
    """`identity` is the store's, which tells this service's entities from another's."""

    def __init__(self, settings: Mqtt, identity: str) -> None:
        self._prefix, self._discovery, self.node = settings.topic, settings.discovery, f"mot_{identity}"
        self.status = self._topic("status")
        self.discovered = self._discovery and f"{self._discovery}/+/{self.node}/+/config"

    def of_event(self, event: Stored) -> str:
        return self._topic("events", event.camera, event.zone) if event.camera else self._topic("limits", event.zone)

    def retained(self, status: Status) -> dict[str, str]:
        """Every message that the broker should hold now."""
        messages: dict[str, object] = {}

        def entity(
            owner: Sequence[str], names: Sequence[str], topic: str, key: str, more: Mapping[str, object]
        ) -> None:
            if not self._discovery:
                return
            binary, unique = "device_class" in more, _identifier(*owner, *names)
            device = {"identifiers": [f"{self.node}_{_identifier(*owner)}"], "name": owner[1]}
            value = f"'ON' if value_json['{key}'] else 'OFF'" if binary else f"value_json['{key}']"
            messages[f"{self._discovery}/{'binary_sensor' if binary else 'sensor'}/{self.node}/{unique}/config"] = {
                "name": " ".join(names),
                "unique_id": f"{self.node}_{unique}",
                "state_topic": topic,
                "value_template": f"{{{{ {value} }}}}",
                "availability_topic": self.status,
                "device": device | {"model": owner[0], "manufacturer": "mot"},
                "origin": {"name": "mot", "sw_version": __version__},
                **more,
            }

        for camera in status["cameras"]:
            owner, topic = ("camera", camera["name"]), self._topic("cameras", camera["name"])
            entity(owner, ["up"], topic, "up", {"device_class": "connectivity"})
            messages[topic] = {
                "state": camera["state"],
                "up": camera["state"] == "up",
                "overloaded": camera["overloaded"],
            }
            for zone, by_class in camera["today"].items():
                for class_name, figures in by_class.items():
                    topic = self._topic("counts", camera["name"], zone, class_name)
                    for figure in figures:
                        entity(
                            owner,
                            [zone, class_name, figure],
                            topic,
                            figure,
                            _LEVEL if figure == "occupancy" else _COUNT,
                        )
                    messages[topic] = figures
        for space in status["spaces"]:
            owner, topic = ("space", space["name"]), self._topic("spaces", space["name"])
            entity(owner, ["occupancy"], topic, "occupancy", _LEVEL)
            for figure in space["today"]:
                entity(owner, [figure], topic, figure, _COUNT)
            if space["limit"] is not None:
                entity(owner, ["over its limit"], topic, "over", {"device_class": "problem"})
            messages[topic] = {name: value for name, value in space.items() if name != "today"} | space["today"]
        return {topic: json.dumps(message) for topic, message in messages.items()} | {self.status: ONLINE}

    def _topic(self, *names: str) -> str:
        return "/".join([self._prefix, *map(_level, names)])


@lru_cache(REMEMBERED_NAMES)
def _level(name: str) -> str:
    """A name is one level of a topic, whatever is in it."""
    return "".join(quote(each, "") if each in "/+#%" or not each.isprintable() else each for each in name)


@lru_cache(REMEMBERED_NAMES)
def _identifier(*names: str) -> str:
    """Home Assistant allows only these characters. The digest keeps apart names that differ in others."""
    digest = hashlib.sha256(json.dumps(names).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^a-zA-Z0-9]+', '_', '_'.join(names))[:60]}_{digest}"
