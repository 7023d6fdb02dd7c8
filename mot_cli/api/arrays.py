"""Array types and their columns, and preprocessing."""

from ..core.arrays import (
    BOX_CLASS,
    BOX_COLUMNS,
    BOX_SCORE,
    CLASS,
    DETECTION,
    ID,
    IDENTITY,
    SCORE,
    X1,
    X2,
    Y1,
    Y2,
    Boxes,
    Image,
    Tensor,
    TrackRows,
)
from ..core.preprocess import Placement, fit_image, place, to_image, to_tensor
from ..core.samples import Footage, Sample

__all__ = [
    "BOX_CLASS",
    "BOX_COLUMNS",
    "BOX_SCORE",
    "CLASS",
    "DETECTION",
    "ID",
    "IDENTITY",
    "SCORE",
    "X1",
    "X2",
    "Y1",
    "Y2",
    "Boxes",
    "Footage",
    "Image",
    "Placement",
    "Sample",
    "Tensor",
    "TrackRows",
    "fit_image",
    "place",
    "to_image",
    "to_tensor",
]
