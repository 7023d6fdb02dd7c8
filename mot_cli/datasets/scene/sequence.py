"""The sample scene, written as a MOTChallenge sequence."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

from .street import Seen, Street

SEED, SIZE, FPS, SECONDS = 3, (768, 432), 25, 12
PEOPLE, TALLEST = 20, 0.36
MIN_VISIBLE = 0.25  # with less in view, a box is neither missed nor wrong
IGNORED = {"person": 8, "head": 3}  # MOT17's class of distractors, and HT21's of ignored heads
FILES = {"person": "gt.txt", "head": "gt_head.txt"}


def write_sequence(folder: Path, frames: int = FPS * SECONDS, street: Street | None = None) -> None:
    street = street or Street(SEED, SIZE, PEOPLE, SECONDS, TALLEST)
    rows: dict[str, list[str]] = {part: [] for part in FILES}
    (folder / "gt").mkdir(parents=True)
    with av.open(str(folder / "video.mp4"), "w") as container, ThreadPoolExecutor(1) as aside:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "crf": "20", "threads": "1"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *SIZE, "yuv420p"
        coming = aside.submit(street.frame, 0.0)
        for index in range(frames):
            image, seen = coming.result()
            coming = aside.submit(street.frame, (index + 1) / FPS)  # drawn while this one is encoded
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
            for part in FILES:
                rows[part] += [_row(index + 1, one, part) for one in seen]
        container.mux(stream.encode())
    for part, name in FILES.items():
        (folder / "gt" / name).write_text("".join(rows[part]))
    (folder / "seqinfo.ini").write_text(
        f"[Sequence]\nname=scene\nframeRate={FPS}\nseqLength={frames}\nimWidth={SIZE[0]}\nimHeight={SIZE[1]}\n"
    )


def _row(frame: int, seen: Seen, part: str) -> str:
    x1, y1, x2, y2 = getattr(seen.figure, part)
    visible = seen.visible[part]
    state = "1,1" if visible >= MIN_VISIBLE else f"0,{IGNORED[part]}"
    return f"{frame},{seen.identity},{x1:.1f},{y1:.1f},{x2 - x1:.1f},{y2 - y1:.1f},{state},{visible:.2f}\n"
