"""Prints the CPU milliseconds that a frame takes from video to tracks, and in decoding alone, without start-up.

python benchmarks/cpu_time.py VIDEO MODEL ROUNDS
"""

import json
import statistics
import sys
import time

import av

import mot_cli
from mot_cli.runtime import recorded

video, model, rounds = sys.argv[1:]
ours, alone, record = [], [], recorded.record


def timed(*arguments, **keywords):
    """The part of `mot track` that its frames/s are of."""
    start = time.process_time()
    frames = record(*arguments, **keywords)
    ours.append(1000 * (time.process_time() - start) / sum(frames))
    return frames


def decoding(threads):
    with av.open(video) as container:
        container.streams.video[0].thread_type = threads
        start = time.process_time()
        count = sum(1 for _ in container.decode(video=0))
        return 1000 * (time.process_time() - start) / count


context = mot_cli.Context(no_cache=True)
mot_cli.track(source=video, model=model, frames="1:30", context=context)
recorded.record = timed
for _ in range(int(rounds)):
    mot_cli.track(source=video, model=model, context=context)
    alone.append(min(decoding("AUTO"), decoding("NONE")))
print(json.dumps([statistics.median(ours), statistics.median(alone)]))
