"""A bundle's `serve`: the service, with the bundle's model and tracker for every camera."""

import argparse
from functools import cache
from pathlib import Path

from ..core.errors import MotError
from ..core.terminal import warn
from ..runtime.bundle import Bundle
from .camera import Maker
from .server import run
from .settings import HOST, HOST_HELP, PORT, CameraSettings, Settings


def serve(folder: Path, words: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "serve", description="Run every camera of mot.toml, with events, health and a page."
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="Settings file. [default: ./mot.toml]")
    parser.add_argument("--host", default=HOST, help=f"{HOST_HELP} [default: {HOST}]")
    parser.add_argument("--port", type=int, default=PORT, help=f"[default: {PORT}]")
    parser.add_argument("--simulate", action="store_true", help="Use the target's simulation in place of the device.")
    given = parser.parse_args(words)
    if given.config and not given.config.is_file():
        raise MotError(f"{given.config}: no such file")
    bundle = Bundle(folder, given.simulate)
    manifest, warn_once = bundle.manifest, cache(warn)
    if manifest["offline"]:
        raise MotError("this bundle tracks --offline, which needs a source that ends; deploy an online one")
    bundle.verify()
    maker = Maker(lambda _, fps: bundle.pipeline(fps), None, manifest["blur"])

    def makers(settings: Settings) -> dict[str, Maker]:
        _ = bundle.engines  # a device that is missing is an error now, and not one for each camera
        if unused := sorted({name for camera in settings.cameras.values() for name in camera.others}):
            warn_once(f"a bundle has its own model and tracker, so these settings have no effect: {', '.join(unused)}")
        return dict.fromkeys(settings.cameras, maker)

    name = manifest["camera"] or "camera"
    deployed = CameraSettings(name, "", manifest["zones"], point=manifest["point"], certificate=bundle.certificate)
    run(given.config or Path("mot.toml"), given.host, given.port, makers, deployed)
