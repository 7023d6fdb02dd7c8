"""Advice that errors in several layers give."""

TEACH_INSTEAD = "let it teach a model that can: mot distill --model MODEL --data CLIP"
"""Follows a clause that says what a model cannot be: pruned, quantized, trained or lowered."""
