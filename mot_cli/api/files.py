"""Reading a file that an option names, as users save it and with their kind of error. Not in bundles."""

from ..workspace.config import read_toml

__all__ = ["read_toml"]
