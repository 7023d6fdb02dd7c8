"""What a bundle's scripts start: `python -m mot_cli.runtime FOLDER run|selftest ...`."""

import sys
from pathlib import Path

from ..core.errors import reported

folder, action, *words = sys.argv[1:]
with reported(action):
    try:
        from .bundle import Bundle
        from .run import run
        from .selftest import selftest
    except ModuleNotFoundError as missing:
        sys.exit(f"{action}: error: {missing.name} is not installed; run the bundle's install script first")
    if action == "run":
        run(Bundle(Path(folder)), words)
    else:
        selftest(Bundle(Path(folder)), words)
