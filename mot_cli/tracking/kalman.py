"""A constant-velocity Kalman filter in closed form.

With diagonal noise the usual 8x8 filter is four independent 2x2 ones, one an axis. Each lives in `AXIS_COLUMNS`
adjacent columns of a track's row, and `axis` is the first of them: `track[axis]` is its value and
`track[axis + RATE]` its velocity. Noises are variances. The caller chooses the unit of time.
"""

from ..core.compiled import inlined
from .overlap import Floats

AXIS_COLUMNS = 5
RATE, VARIANCE, COVARIANCE, RATE_VARIANCE = range(1, AXIS_COLUMNS)


@inlined
def start_axis(track: Floats, axis: int, value: float, variance: float, rate_variance: float) -> None:
    """Begin at rest."""
    track[axis], track[axis + RATE] = value, 0.0
    track[axis + VARIANCE], track[axis + COVARIANCE], track[axis + RATE_VARIANCE] = variance, 0.0, rate_variance


@inlined
def predict_axis(track: Floats, axis: int, time: float, noise: float, rate_noise: float) -> None:
    """x = Fx and P = FPF' + Q, where Q is the noises times `time`."""
    covariance, rate_variance = track[axis + COVARIANCE], track[axis + RATE_VARIANCE]
    track[axis] += time * track[axis + RATE]
    track[axis + VARIANCE] += time * (2 * covariance + time * rate_variance + noise)
    track[axis + COVARIANCE] = covariance + time * rate_variance
    track[axis + RATE_VARIANCE] = rate_variance + time * rate_noise


@inlined
def correct_axis(track: Floats, axis: int, value: float, noise: float) -> None:
    """K = PH' / (HPH' + R), x = x + K(z - Hx) and P = (I - KH)P."""
    variance, covariance = track[axis + VARIANCE], track[axis + COVARIANCE]
    inverse, surprise = 1 / (variance + noise), value - track[axis]
    gain, rate_gain = variance * inverse, covariance * inverse
    track[axis] += gain * surprise
    track[axis + RATE] += rate_gain * surprise
    track[axis + VARIANCE], track[axis + COVARIANCE] = gain * noise, rate_gain * noise
    track[axis + RATE_VARIANCE] -= rate_gain * covariance


@inlined
def keep_positive(track: Floats, axis: int, time: float) -> None:
    """Stop a size from shrinking if the coming prediction would take half of it or more."""
    if track[axis] + 2 * time * track[axis + RATE] <= 0:
        track[axis + RATE] = 0.0


@inlined
def scale_axis(track: Floats, axis: int, factor: float) -> None:
    """Change the axis's unit."""
    track[axis] *= factor
    track[axis + RATE] *= factor
    for column in range(axis + VARIANCE, axis + AXIS_COLUMNS):
        track[column] *= factor * factor
