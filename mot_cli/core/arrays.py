"""The arrays that pass between parts. A box is always x1, y1, x2, y2 in pixels; formats convert at the edge."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Image: TypeAlias = NDArray[np.uint8]
"""(height, width, 3), blue, green, red."""

Tensor: TypeAlias = NDArray[np.float32]
"""(batch, channels, height, width): what a graph takes and gives."""

Boxes: TypeAlias = NDArray[np.floating]
"""(N, 6): x1, y1, x2, y2, score, class index. A detector's may go on with an embedding of unit length."""

TrackRows: TypeAlias = NDArray[np.float64]
"""(N, 8): x1, y1, x2, y2, id, score, class index, detection index (-1 if predicted)."""

X1, Y1, X2, Y2 = range(4)
BOX_SCORE, BOX_CLASS, BOX_COLUMNS = 4, 5, 6
IDENTITY = BOX_COLUMNS  # a label may have this column too: who it is, or -1
ID, SCORE, CLASS, DETECTION = range(4, 8)
FRAME = 8  # a Table's rows are TrackRows with this column added

MAX_BOXES_PER_FRAME = 20_000
