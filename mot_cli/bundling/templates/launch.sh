#!/bin/sh
# Starts the bundle's {{ action }} under the first Python found of: $MOT_PYTHON, the one that ./install made,
# the one that made the bundle, and python3.
set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
python=python3
for candidate in "$(cat "$here/.host-python" 2>/dev/null || true)" "$here/.venv/bin/python"; do
    if [ -x "$candidate" ]; then python=$candidate; fi
done
# -I keeps the working folder and PYTHONPATH out, so that the bundle's own runtime is the one that runs.
exec "${MOT_PYTHON:-$python}" -I -c '
import runpy, sys
sys.path.insert(0, sys.argv[1] + "/lib")
runpy.run_module("mot_cli.{{ "service" if action == "serve" else "runtime" }}", run_name="__main__")' "$here" {{ action }} "$@"
