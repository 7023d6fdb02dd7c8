"""`mot serve` on a fresh machine, and its page in headless Chromium."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from common import until
from services import DOOR, HOSTILE, command, running

from mot_cli.core.toml import read_toml
from mot_cli.service.history import History

ActionChains = pytest.importorskip("selenium.webdriver").ActionChains
TOKEN = "0123456789abcdef"


class Page:
    def __init__(self, browser, url, width):
        self.browser = browser
        self.resize(width)
        browser.get("about:blank")
        for log in "browser", "performance":
            browser.get_log(log)
        browser.get(url)

    def __call__(self, selector):
        return until(lambda: self.browser.find_elements("css selector", selector))[-1]

    def text(self, selector):
        return self.browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def resize(self, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def open_editor(self):
        until(lambda: self(".camera button").is_enabled(), 300)
        self(".camera button").click()

    def draw(self, *strokes):
        """Each stroke is a tap at one point or a drag between two, in shares of the picture."""
        canvas, actions = self("#editor svg"), ActionChains(self.browser, duration=0)
        width, height = canvas.size["width"], canvas.size["height"]
        for stroke in strokes:
            start, end = ((round((x - 0.5) * width), round((y - 0.5) * height)) for x, y in (stroke[0], stroke[-1]))
            actions.move_to_element_with_offset(canvas, *start).click_and_hold()
            actions.move_to_element_with_offset(canvas, *end).release()
        actions.perform()

    def name(self, text):
        self("#zone-list input").clear()
        self("#zone-list input").send_keys(text)

    def save(self):
        self("#save").click()
        until(lambda: self.text("#editor .error") or not self("#editor").is_displayed())
        assert not self.text("#editor .error")

    def fits(self, name):
        """Nothing is wider than the window. With MOT_TEST_SCREENSHOTS, a picture goes into that folder."""
        if folder := os.environ.get("MOT_TEST_SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{name}.png")
        return self.browser.execute_script(
            "return [...document.querySelectorAll('html, dialog')].every(each => each.scrollWidth <= each.clientWidth)"
        )


def test_a_line_that_is_drawn_on_the_sample_scene_counts(browser):
    with command(sys.executable, "-m", "mot_cli", "serve") as web:
        page = Page(browser, web.url, 1280)
        page.open_editor()
        page("#add-line").click()
        page.draw([(0.4, 0.05), (0.4, 0.98)])
        page.name(HOSTILE)
        page("#zone-list select").send_keys("in is right")
        assert page.fits("desk-editor")
        page.save()
        saved = read_toml(Path("mot.toml"))
        assert saved["in"] == {HOSTILE: "right"} and list(saved["zones"]) == ["middle", HOSTILE]
        assert saved["zones"][HOSTILE] == [pytest.approx(point, abs=0.01) for point in ([0.4, 0.05], [0.4, 0.98])]

        until(lambda: re.search(re.escape(HOSTILE) + r"\s+in [1-9]", page.text(".facts")), 300)
        until(lambda: HOSTILE in page.text("#events") and "Footfall" in page.text("#charts"))
        until(lambda: page(".camera img").get_property("naturalWidth"))
        assert not browser.find_elements("css selector", "[onerror]") and page.fits("desk")
        events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
        asked = [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]
        assert all(url.startswith((web.url, f"blob:{web.url}", "data:")) for url in asked)
        assert browser.get_log("browser") == []
        browser.get("about:blank")

        Path("mot.toml").write_text('[camera.door]\nsource = "9"\n')  # with a camera set, the sample's counts go
        until(lambda: list(web.states()) == ["door"] and not History(Path("events.db")).latest(1))


def test_a_phone_signs_in_and_moves_and_draws_zones(browser):
    text = f'{DOOR}# Mine\n[space.shop]\ndoors = ["door.gate"]\nlimit = 1\n[serve]\ntoken = "{TOKEN}"\n'
    with running(text) as (_, web):
        page = Page(browser, web.url, 360)
        until(page("#sign-in").is_displayed)
        page("#sign-in [name=token]").send_keys(TOKEN + "\n")
        page.open_editor()
        page.draw([(0.5, 0.5), (0.6, 0.5)])
        page.name("front")
        page("#add-area").click()
        page.draw([(0.2, 0.2)], [(0.5, 0.2)], [(0.5, 0.9)], [(0.2, 0.9)], [(0.2, 0.2)], [(0.2, 0.9), (0.1, 0.8)])
        assert page.fits("phone-editor")
        page.save()
        saved = read_toml(Path("mot.toml"))
        zones, expected = saved["camera"]["door"]["zones"], [[0.2, 0.2], [0.5, 0.2], [0.5, 0.9], [0.1, 0.8]]
        assert zones["area 1"] == [pytest.approx(point, abs=0.02) for point in expected]
        assert zones["front"] == [pytest.approx(point, abs=0.02) for point in ([0.6, 0], [0.6, 1])]
        assert saved["space"]["shop"]["doors"] == ["door.front"] and "# Mine" in Path("mot.toml").read_text()
        until(lambda: "over the limit of 1" in page.text("#spaces") and "Occupancy" in page.text("#charts"))
        assert page.fits("phone")
    until(lambda: "does not answer" in page.text("#alerts"))
    browser.get("about:blank")
