"""`serve`: every camera of mot.toml in one process, with its events, its health and a page."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..core.detection_settings import split_keywords
from ..core.errors import MotError
from ..core.files import PARTIAL, Input, ModelInput, cache_home
from ..core.spans import ASSUMED_FPS
from ..core.version import __version__
from ..service.settings import HOST, PORT, CameraSettings, Settings
from ..steps.binder import BinderChoice
from ..steps.live import LiveChoice
from ..steps.stage import stage
from ..steps.tracker import TrackerChoice
from ..workspace import config
from ..workspace.context import Context

SAMPLE, SAMPLE_ZONES = "sample scene", {"middle": [[0.5, 0.0], [0.5, 1.0]]}


@stage
def serve(
    *,
    host: str = HOST,
    port: int = PORT,
    model: ModelInput | None = None,
    appearance: Input | None = None,
    context: Context | None = None,
    **given: object,
) -> None:
    """Serve until SIGINT or SIGTERM. Further keywords are the detection settings, as in `track`.

    What is given here holds for every camera, over what mot.toml says.
    """
    from ..engines.selection import engine_plugin
    from ..service.camera import Maker
    from ..service.server import run

    context = context or Context()
    if context.config.camera:
        raise MotError("serve runs every camera of the settings; leave out --camera")
    path, (settings, strays) = context.config.path or Path(config.NAME), split_keywords(given)
    context.detection(settings | strays)
    sample = CameraSettings(SAMPLE, str(cache_home() / "samples" / __version__), SAMPLE_ZONES)
    in_use: list[LiveChoice] = []  # cameras whose choices are equal get the same one, and with it the same engines

    def choice_for(camera: CameraSettings) -> LiveChoice:
        own = context.read_again(path if path.exists() else None, camera.name if camera.has_table else None)
        tracker = TrackerChoice.of(None, {}, None, own, appearance=appearance)
        binder = BinderChoice.of(None, None, own)
        choice = LiveChoice.of(model, None, settings, tracker, binder, {}, own)
        choice.tracker.create(ASSUMED_FPS)  # so that a wrong name is a bad edit, and not a camera that fails
        if choice.detector.settings.engine:
            engine_plugin(choice.detector.settings.engine)
        return next((known for known in in_use if known == choice), choice)

    def makers(served: Settings) -> dict[str, Maker]:
        made, chosen = {}, {}
        for name, camera in served.cameras.items():
            if camera.source == sample.source:
                _render(Path(sample.source))
            if (alike := repr(camera.others)) not in chosen:
                chosen[alike] = choice_for(camera)
                in_use.append(chosen[alike])
            made[name] = Maker(partial(chosen[alike].pipeline, paced=True, context=context), chosen[alike])
        in_use[:] = chosen.values()
        return made

    run(path, host, port, makers, sample)


def _render(folder: Path) -> None:
    from ..datasets.scene.sequence import write_sequence

    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder.parent) as place:
            write_sequence(Path(place, "scene"))
            with suppress(OSError):  # another service has been quicker
                Path(place, "scene").rename(folder)
