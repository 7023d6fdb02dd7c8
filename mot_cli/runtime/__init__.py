"""The frame pipeline, and a bundle's programs. Nothing here imports torch, because bundles run it on boards."""
