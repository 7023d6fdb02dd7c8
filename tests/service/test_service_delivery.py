"""Events reach a real broker and a real web server, whatever outage lies between."""

import json
import re
from pathlib import Path

import jinja2
import pytest
from common import until
from services import DOOR, HOSTILE, LINE, MOSQUITTO, broker, crossing, hook, keys_in, loopback, running, subscriber

from mot_cli.service.recorder import Report

needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")


def stored_keys(service):
    return [event.key for _, event in service.recorder.history.after(0, 10_000)]


def test_a_webhook_gets_every_event_in_order_over_an_outage_and_a_restart():
    with hook() as server:
        text = f'{DOOR}[webhook.till]\nurl = "{server.url}/s3cret"\ntoken = "s3cret"\nkinds = ["cross"]\n'
        with running(text) as (service, web):
            until(lambda: server.taken)
            server.status = 302
            service.recorder.report(Report("other", [crossing(n) for n in range(20)]))
            until(lambda: "status 302" in str(web("/healthz")["warnings"]))
            assert b"s3cret" not in web.ask("/api/status")[1] + web.ask("/metrics")[1]
        server.status = 200
        with running(text) as (service, _):
            pass  # as it ends, it delivers
    assert [event["key"] for event, _ in server.taken] == stored_keys(service)
    event, headers = server.taken[0]
    assert (event["camera"], event["zone"], event["direction"]) == ("door", "gate", "in")
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer s3cret", event["key"])


@needs_broker
def test_mqtt_loses_nothing_while_the_broker_is_away(tmp_path):
    port = loopback.free_port()
    first = broker(tmp_path, port)
    first.__enter__()
    with subscriber(port) as heard, running(f'{DOOR}[mqtt]\nurl = "mqtt://127.0.0.1:{port}"\n') as (service, web):
        try:
            until(lambda: keys_in(heard))
        finally:
            first.__exit__(None, None, None)
        service.recorder.report(Report("other", [crossing(n) for n in range(250)]))
        until(lambda: (found := web("/api/status")["destinations"][0])["fault"] and found["backlog"] >= 250)
        wanted = stored_keys(service)
        with broker(tmp_path, port):
            until(lambda: set(keys_in(heard)) >= set(wanted))
    assert list(dict.fromkeys(keys_in(heard)))[: len(wanted)] == wanted


@needs_broker
def test_events_that_the_broker_refuses_are_not_taken_as_delivered(tmp_path):
    port = loopback.free_port()
    Path("rules").write_text("topic readwrite #\ntopic deny mot/events/#\n")
    with (
        broker(tmp_path, port, f"acl_file {tmp_path}/rules\n"),
        running(f'{DOOR}[mqtt]\nurl = "mqtt://127.0.0.1:{port}"\n') as (service, web),
    ):
        until(lambda: "refused a message" in str(web("/healthz")["warnings"]))
        assert service.recorder.delivered["mqtt"] == 0


@needs_broker
def test_home_assistant_can_read_each_entity_and_loses_those_that_go(tmp_path):
    port = loopback.free_port()
    rest = f'[space.shop]\ndoors = ["door.gate"]\nlimit = 0\n[mqtt]\nurl = "mqtt://127.0.0.1:{port}"\n'

    def entities():
        held = {topic: text for topic, text, _ in list(heard)}
        found = {topic: json.loads(text) for topic, text in held.items() if topic.endswith("/config") and text}
        assert all(
            re.fullmatch(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", topic, re.ASCII) for topic in found
        )
        return {
            each["name"]: jinja2.Template(each["value_template"]).render(
                value_json=json.loads(held[each["state_topic"]])
            )
            for each in found.values()
            if held.get(each["state_topic"]) and held.get(each["availability_topic"]) == "online"
        }

    with broker(tmp_path, port), subscriber(port) as heard:
        with running(f"{DOOR}zones.{json.dumps(HOSTILE)} = {LINE}\n{rest}"):
            until(
                lambda: (
                    entities().items() >= {"up": "ON", "over its limit": "ON", f"{HOSTILE} person left": "0"}.items()
                )
            )
            assert int(entities()["occupancy"]) > 0 and int(entities()["gate person in"]) > 0
            until(lambda: any(topic == "mot/limits/shop" for topic, *_ in heard))
        until(lambda: not entities())
        with running(DOOR + rest):
            until(lambda: "up" in entities() and HOSTILE not in " ".join(entities()))
