"""What `eval`, `tune` and `report` share: ground truth, and results."""
