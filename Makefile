PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,train,toolkits,cluster]"
	@# TrackEval is only a yardstick in tests, and its own requirements would add a second OpenCV.
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps trackeval
	touch $@

# Offline once the packages are there. `make demo VIDEO=clip.mp4` takes your own footage.
demo: | $(BIN)/mot
	$(BIN)/python examples/demo.py demo "$$VIDEO"

$(BIN)/mot:
	$(MAKE) install

# The tests export detectors with Paddle, which is too large to install for everyone.
.venv/paddle: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[paddle]"
	touch $@

test: .venv/paddle
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy mot_cli plugins examples/plugin/mot_example
