"""The state of the service at one moment, which the page, the health check, the metrics and MQTT all show."""

from typing import Literal, TypedDict

from ..core.zones import Zones

State = Literal["up", "connecting", "failed"]


class CameraStatus(TypedDict):
    name: str
    state: State
    reason: str | None
    """Why it is not up."""
    frames: int
    dropped: int
    detections: int
    fps: float
    detect_rate: float
    overloaded: bool
    """Whether it detects less often than its scene asks for."""
    reliable: bool
    size: tuple[int, int] | None
    zones: Zones
    inward: dict[str, str]
    point: str
    version: str
    """Of its zones, so that an edit which began from older ones is refused."""
    today: dict[str, dict[str, dict[str, float]]]
    """The counts since midnight by zone and class. An area has its `occupancy` now."""


class SpaceStatus(TypedDict):
    name: str
    occupancy: int
    limit: int | None
    over: bool
    observed: bool
    """Whether the cameras of all its doors are up."""
    today: dict[str, float]


class DestinationStatus(TypedDict):
    name: str
    backlog: int
    fault: str | None


class Status(TypedDict):
    now: str
    """The local time."""
    timezone: str
    cameras: list[CameraStatus]
    spaces: list[SpaceStatus]
    destinations: list[DestinationStatus]
    overloaded: bool
    store_fault: str | None
    settings_fault: str | None
    """Why the settings file, as it is now, is not in force."""


def failures(status: Status) -> list[str]:
    """What makes the service miss people or events."""
    down = [each for each in status["cameras"] if each["state"] != "up"]
    found = [f"{each['name']}: {each['state']}" + (f" ({each['reason']})" if each["reason"] else "") for each in down]
    return found + ([f"events cannot be stored: {status['store_fault']}"] if status["store_fault"] else [])


def warnings(status: Status) -> list[str]:
    found = [f"the edited settings are not in force: {status['settings_fault']}"] if status["settings_fault"] else []
    found += ["this machine is overloaded, so the cameras detect less often"] * status["overloaded"]
    found += [f"{each['name']}: its model is unreliable now" for each in status["cameras"] if not each["reliable"]]
    return found + [
        f"{each['name']}: {each['fault']}; {each['backlog']} events wait"
        for each in status["destinations"]
        if each["fault"]
    ]
