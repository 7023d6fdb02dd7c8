"""The page in headless Chromium."""

import json

from report_samples import HOSTILE, SELFTEST, cells, failed

import mot_cli
from mot_cli.datasets.scene.sequence import write_sequence

FILE_NAME = "<img src=x onerror=alert(1)>'\"&"
CONTRAST = """
const light = colour => {
  const [r, g, b] = colour.match(/[\\d.]+/g).map(v => (v /= 255) <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = light(getComputedStyle(document.querySelector("figure")).backgroundColor);
const texts = [...document.querySelectorAll("h1, h2, p, td, th, a, pre, .basis")];
const ratios = texts.map(text => light(getComputedStyle(text).color) / behind);
return [behind, Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)))];
"""


def test_the_page_in_a_browser(browser, tmp_path, walkers):
    write_sequence(tmp_path / FILE_NAME, 20)
    (tmp_path / "gt.txt").write_text("".join(f"{n},1,{(10, 300)[n > 9] + 2 * n},50,40,100,1\n" for n in range(1, 21)))
    tracked = mot_cli.track(source=FILE_NAME, detections=walkers, classes=[HOSTILE])
    sweep = cells(["none", HOSTILE, "poor"])
    sweep[-1] = failed(sweep[-1], HOSTILE)
    mot_cli.report([mot_cli.evaluate(tracked, gt="gt.txt"), *sweep, {"version": 1, "selftest": SELFTEST}])
    address = (tmp_path / "report.html").as_uri()
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(address)

    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]
    assert [url for url in asked if not url.startswith("data:")] == [address]
    assert browser.get_log("browser") == []
    assert not browser.find_elements("css selector", "img, script, iframe, [onerror]")
    for name in "failed", "trade-offs", "robustness", "results", "switches", "checks":
        assert HOSTILE in browser.find_element("id", name).text
    assert FILE_NAME in browser.find_element("id", "results").text
    decoded = """return Promise.all([...document.querySelectorAll("image")].map(each => each.decode()))"""
    assert len(browser.execute_script(decoded)) == 2

    for media, scheme, width in ("screen", "light", 1280), ("screen", "dark", 340), ("print", "dark", 700):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media, "features": features})
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        behind, contrast = browser.execute_script(CONTRAST)
        assert (behind < 0.5) == (media == "screen" and scheme == "dark")
        assert contrast >= 4.5  # WCAG's level AA
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
