"""The service's state, for Prometheus."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from .recorder import Recorder
from .status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_OF_A_CAMERA = {
    "frames": "Frames that were tracked.",
    "dropped": "Frames that were dropped, because the machine was behind.",
    "detections": "Frames that the detector looked at.",
}


class Metrics(Collector):
    def __init__(self, status: Callable[[], Status], recorder: Recorder) -> None:
        self._status, self._recorder, self._registry = status, recorder, CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        status, recorder = self._status(), self._recorder
        cameras, spaces, destinations = status["cameras"], status["spaces"], status["destinations"]
        by_camera, zone = ["camera"], ["camera", "zone", "class"]
        yield _family(
            "camera_up", "Whether pictures come.", by_camera, ((c["name"], c["state"] == "up") for c in cameras)
        )
        for name, text in _OF_A_CAMERA.items():
            yield _family(f"camera_{name}_total", text, by_camera, ((c["name"], dict(c)[name]) for c in cameras))
        text = "Whether it detects less often than its scene asks for."
        yield _family("camera_overloaded", text, by_camera, ((c["name"], c["overloaded"]) for c in cameras))
        text = "Whether its model can be trusted."
        yield _family("camera_reliable", text, by_camera, ((c["name"], c["reliable"]) for c in cameras))
        totals = ((*labels, count) for labels, count in dict(recorder.totals).items())
        yield _family("events_total", "Events since the start.", [*zone, "kind", "direction"], totals)
        inside = (
            (camera["name"], area, class_name, figures["occupancy"])
            for camera in cameras
            for area, by_class in camera["today"].items()
            for class_name, figures in by_class.items()
            if "occupancy" in figures
        )
        yield _family("area_occupancy", "People in an area.", zone, inside)
        yield _family("space_occupancy", "People in a space.", ["space"], ((s["name"], s["occupancy"]) for s in spaces))
        limits = ((each["name"], each["limit"]) for each in spaces if each["limit"] is not None)
        yield _family("space_limit", "The most people that a space should hold.", ["space"], limits)
        waiting = ((each["name"], each["backlog"]) for each in destinations)
        yield _family("delivery_backlog", "Stored events that are not delivered yet.", ["destination"], waiting)
        working = ((each["name"], not each["fault"]) for each in destinations)
        yield _family("delivery_up", "Whether the last delivery went well.", ["destination"], working)
        yield _family("store_up", "Whether events can be stored.", [], [[not status["store_fault"]]])
        yield _family("store_bytes", "The part of the store's file that is in use.", [], [[recorder.used_bytes]])
        yield _family("events_lost_total", "Events that neither store nor memory had room for.", [], [[recorder.lost]])
        yield _family("settings_up", "Whether the settings file is in force.", [], [[not status["settings_fault"]]])


def _family(name: str, text: str, labels: Sequence[str], samples: Iterable[Sequence[object]]) -> Metric:
    """A sample is its labels' values, and then its own."""
    family = (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(f"mot_{name}", text, labels=labels)
    for *values, value in samples:
        assert isinstance(value, int | float)
        family.add_metric(list(map(str, values)), float(value))
    return family
