"""What a bundle's `serve` starts: `python -m mot_cli.service FOLDER serve ...`."""

import sys
from pathlib import Path

from ..core.errors import reported

folder, action, *words = sys.argv[1:]
with reported(action):
    try:
        from .bundled import serve
    except ModuleNotFoundError as missing:
        sys.exit(f"{action}: error: {missing.name} is not installed; run the bundle's install script first")
    serve(Path(folder), words)
