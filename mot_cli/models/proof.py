"""Proves an import on pictures with known people, and lets them settle what a graph cannot tell.

A trained model finds people best under the input that it was trained on. So each usual normalisation and both orders
of colours are tried, and the winner must also hold against brighter, darker, flatter and harsher inputs.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from ..contracts import registry
from ..contracts.detector import CAUTION
from ..core.arrays import BOX_CLASS, BOX_SCORE, Tensor
from ..core.classes import BODIES, PARTS, plain_name
from ..core.errors import MotError
from ..core.model import MAIN, Model, Preprocess
from ..core.samples import Sample
from ..core.terminal import say
from ..graph.cost import macs
from .lossless import PEOPLE
from .trial import Feed, Runner, Trial, boxes_in, built_in_pictures, detector_of, displacement, mark

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
USUAL = (  # means and deviations, for red, green and blue
    ((0.0,) * 3, (255.0,) * 3),
    ((0.0,) * 3, (1.0,) * 3),
    (IMAGENET_MEAN, IMAGENET_STD),
    ((127.5,) * 3, (127.5,) * 3),
    (IMAGENET_MEAN, (1.0,) * 3),
)
GREY = 120.0
ODD = tuple((mean, std) for std in (1 / 255, 1 / 16, 8.0, 2000.0, 255.0**2) for mean in (0, GREY))
TRIAL_SIDE = 416  # a larger input is made smaller for the trial, where its graph allows
SLOW_MACS = 10**10
CLEAR_PICTURES, CLEAR_FRAMES = 2, 4
EVERYWHERE = 300  # boxes
WORKS, NAMES = 0.2, 0.3
"""The qualities from which a class is taken to find people at all, and is named after what it finds."""
CHANGES = ((0.55, 0), (1.8, 0), (1, -64), (1, 64))  # of contrast, and of brightness in grey levels
FURTHER_CHANGES = ((1, -120), (1, 120), (0.6, -70), (0.6, 70), (1.5, -70), (1.5, 70))
CASTS = tuple((1, cast) for cast in ((40, 0, -40), (-40, 0, 40), (25, -50, 25), (-25, 50, -25)))
TIE, GAP, FIT_MARGIN = 0.012, 0.1, 0.05
MARGIN, EXPECTED_MARGIN, CLEAR_MARGIN = 0.008, 0.018, 0.03
"""By how much quality a changed input may lead. On 22 published models, none led the right one by more than 0.013."""
MAX_DISPLACEMENT = 0.2  # of the size of a box
LEANS, SURE = 1.0, 2.0  # standard errors
DESCRIBE = "state its input in a description: --format FILE.toml (see docs/models.md)"
COLOUR_BLIND = 0.02  # of log odds


class Unproven(MotError):
    """The pictures do not show how the model is to be read. Other pictures may."""


class FindsNobody(Unproven):
    """It finds no people under any input that was tried, as a model of other things would not."""


class NoBoxes(FindsNobody):
    """No reading of its outputs gives boxes, so no other pictures would help."""


def proven(model: Model, footage: Sequence[Sample], names_known: bool, input_known: bool, excused: bool) -> Model:
    """The model with the reading, input and class names under which it finds the people of some pictures.

    They are the built-in ones, unless there is `footage`. A model that is `excused` need not find anybody.
    """
    samples = footage or built_in_pictures()
    family, own = registry.load("detector", model.detector), model.preprocess
    tried, shrink = model, TRIAL_SIDE / max(own.width, own.height)
    if shrink < 1 and not model.run_only:
        tried = family.resize(model, round(own.width * shrink), round(own.height * shrink)) or model
    runner, first = Runner(tried), Feed(tried.preprocess)
    feeds = [first] if input_known else _usual_feeds(first.steps)
    clear = samples[: CLEAR_FRAMES if footage else CLEAR_PICTURES]

    if not input_known and macs(tried.graphs[MAIN]) > SLOW_MACS:
        say("Trying the model on pictures, to find the input that it wants. This happens once, and may take a minute.")
    runs = [runner(feeds, sample) for sample in clear]
    readings = family.readings(tried, [outputs for by_feed in runs for outputs in by_feed])
    if not readings:
        raise NoBoxes("its outputs are not boxes and scores")
    reading, feed, qualities = _best_reading(readings, feeds, runs, clear, names_known)
    least = 2 * WORKS if excused else WORKS  # a class of helmets or coats may half fit people
    if qualities.max() < least:
        if not input_known:
            odd = [Feed(replace(first.steps, mean=(mean,) * 3, std=(std,) * 3)) for mean, std in ODD]
            if _best_reading(readings, odd, [runner(odd, clear[0])], clear[:1], names_known)[2].max() > least:
                raise MotError(f"it finds people only when their pixels are scaled in an unusual way; {DESCRIBE}")
        if excused and (len(readings) == 1 or not model.run_only):
            caution = f"it finds no people in pictures, so its input is unproved; it is taken as {own}"
            return replace(model, classes=readings[0].classes, head={**readings[0].head, CAUTION: caution})
        raise FindsNobody("it finds nobody" + ("" if input_known else ", under any usual scale and normalisation"))

    kind, part = map(int, np.unravel_index(qualities.argmax(), qualities.shape))
    detector, place = detector_of(reading), feeds.index(feed)
    found = [boxes_in(detector, by_feed[place], feed, sample) for by_feed, sample in zip(runs, clear, strict=True)]
    if displacement([boxes[boxes[:, BOX_CLASS] == kind] for boxes in found], clear, part) > MAX_DISPLACEMENT:
        raise FindsNobody("its boxes lie beside the people, as if they were for a picture of another size")
    if not input_known:
        trial = Trial(runner, reading, kind, part, samples)
        for by_feed in runs:
            for each, outputs in zip(feeds, by_feed, strict=True):
                trial.add(each, outputs)
        feed = _best_input(trial, feeds)
        if model.run_only:  # a family's way of fitting is known
            feed = _best_fit(trial, feed)
    return replace(
        model,
        preprocess=replace(feed.steps, width=own.width, height=own.height),
        classes=reading.classes if names_known else _named(reading.classes, qualities),
        head={key: value for key, value in reading.head.items() if key != CAUTION},
    )


def names_people(classes: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(classes) if plain_name(name) in (*BODIES, *PARTS)]


def _usual_feeds(steps: Preprocess) -> list[Feed]:
    """These steps first, and then each usual normalisation that is not nearly the same."""
    return [Feed(steps), *(Feed(usual) for usual in _usual(steps) if not _alike(usual, steps))]


def _usual(steps: Preprocess) -> list[Preprocess]:
    order = 1 if steps.channels == "rgb" else -1
    return [replace(steps, mean=mean[::order], std=std[::order]) for mean, std in USUAL]


def _alike(one: Preprocess, other: Preprocess) -> bool:
    return np.allclose(one.mean, other.mean, atol=1) and np.allclose(one.std, other.std, rtol=0.01)


def _best_reading(
    readings: Sequence[Model],
    feeds: Sequence[Feed],
    runs: Sequence[Sequence[Sequence[Tensor]]],
    samples: Sequence[Sample],
    names_known: bool,
) -> tuple[Model, Feed, NDArray[np.float64]]:
    """The reading and feed that do best, with their quality for each class and each of PEOPLE.

    `runs` holds the outputs by picture and by feed. Where a file names a class of people, only such classes count.
    """
    shown = [np.isin(range(len(PEOPLE)), each.labels[:, BOX_CLASS]) for each in samples if each.labels is not None]
    results, counts = [], np.sum(shown, 0).clip(1)  # a frame without faces says nothing of a model of faces
    for reading in readings:
        detector, people = detector_of(reading), names_people(reading.classes) if names_known else []
        for index, feed in enumerate(feeds):
            qualities = np.zeros((len(reading.classes), len(PEOPLE)))
            for sample, by_feed in zip(samples, runs, strict=True):
                found = boxes_in(detector, by_feed[index], feed, sample)
                if len(found) >= EVERYWHERE and found[EVERYWHERE - 1, BOX_SCORE] > 2 * WORKS:
                    continue  # these are no scores, though some such boxes lie on people
                for kind in people or np.unique(found[found[:, BOX_SCORE] > WORKS, BOX_CLASS]).astype(int).tolist():
                    own = found[found[:, BOX_CLASS] == kind]
                    qualities[kind] += [mark(own, sample, part).quality for part in range(len(PEOPLE))] / counts
            results.append((reading, feed, qualities))
    best = max(qualities.max() for _, _, qualities in results)
    return next(result for result in results if result[2].max() >= best - TIE)


def _best_input(trial: Trial, feeds: Sequence[Feed]) -> Feed:
    """The first feed is the one that is expected. It wins a tie, or loses one if the graph has made it unusual."""
    expected = any(_alike(usual, feeds[0].steps) for usual in _usual(feeds[0].steps))

    def best_of(rivals: Sequence[Feed]) -> Feed:
        finishers = trial.race(rivals, GAP)
        return max(finishers, key=lambda feed: trial.quality(feed) + (TIE if expected else -TIE) * (feed == rivals[0]))

    chosen = best_of(feeds)
    trial.race([chosen, swapped := _swapped(chosen)], np.inf)
    difference, lead = trial.lead(chosen, swapped)
    if lead <= -SURE:
        chosen = best_of([_swapped(feed) for feed in feeds])
    elif lead < LEANS and difference > COLOUR_BLIND:
        raise Unproven("it finds people, but about as well in RGB as in BGR")

    shuffles = [Feed(chosen.steps, order) for order in permutations(range(3)) if order[1] != 1]
    for rival in trial.race([chosen, *shuffles], GAP):
        if trial.quality(rival) > trial.quality(chosen) and trial.lead(rival, chosen)[1] > SURE:
            raise Unproven("it finds people better with its colours in another order than RGB or BGR")

    # An input that is not the expected one is only the best of a short list, so it has more to prove.
    as_expected = expected and chosen == feeds[0]
    mean, std = np.array(chosen.steps.mean), np.array(chosen.steps.std)
    rivals = [
        Feed(replace(chosen.steps, mean=tuple(GREY + (mean - GREY) / contrast - shift), std=tuple(std / contrast)))
        for contrast, shift in (CHANGES if as_expected else CHANGES + FURTHER_CHANGES + CASTS)
    ]
    rival = max(trial.race([chosen, *rivals], GAP), key=trial.quality)
    gain = trial.quality(rival) - trial.quality(chosen)
    if gain > (EXPECTED_MARGIN if as_expected else MARGIN):
        reason = "it finds people better with an unusual scale or normalisation than with any usual one"
        raise MotError(f"{reason}; {DESCRIBE}") if gain > CLEAR_MARGIN else Unproven(reason)
    return chosen


def _swapped(feed: Feed) -> Feed:
    """The other order of colours. ImageNet's figures belong to the colours, and others to the graph's own layers."""
    steps = feed.steps
    order = -1 if np.allclose(sorted(steps.mean), sorted(IMAGENET_MEAN)) else 1
    steps = replace(steps, channels="bgr" if steps.channels == "rgb" else "rgb")
    return Feed(replace(steps, mean=steps.mean[::order], std=steps.std[::order]))


def _best_fit(trial: Trial, feed: Feed) -> Feed:
    """Stretching or padding, as the model prefers for pictures of another aspect than its input's."""
    other = Feed(replace(feed.steps, fit="centre" if feed.steps.fit == "stretch" else "stretch"))
    samples = [_widened(sample) for sample in trial.samples[:CLEAR_PICTURES]]
    wide = Trial(trial.runner, trial.detector.model, trial.kind, trial.part, samples)
    wide.race([feed, other], np.inf)
    return other if wide.quality(other) > wide.quality(feed) + FIT_MARGIN else feed


def _widened(sample: Sample) -> Sample:
    height, width = sample.image.shape[:2]
    return replace(sample, image=np.pad(sample.image, [(0, 0), (0, max(0, height * 16 // 9 - width)), (0, 0)], "edge"))


def _named(guessed: tuple[str, ...], qualities: NDArray[np.float64]) -> tuple[str, ...]:
    """The guessed names, if the pictures bear them out. Else the classes that find people are named so."""
    kind, part = np.unravel_index(qualities.argmax(), qualities.shape)
    if guessed[kind] == PEOPLE[part] or {guessed[kind], PEOPLE[part]} == set(PARTS):
        return guessed
    names = [f"class{index}" for index in range(len(guessed))]
    left = qualities * (qualities == qualities.max(1, keepdims=True))  # a head overlaps its face, but is not one
    while left.max() >= min(NAMES, qualities.max()):
        # Several classes may find the same people, as "body" and "adult" do. The first is the most general.
        part = np.unravel_index(left.argmax(), left.shape)[1]
        kind = np.flatnonzero(left[:, part] >= 0.9 * left.max())[0]
        names[kind], left[:, part] = PEOPLE[part], 0
    return tuple(names)
