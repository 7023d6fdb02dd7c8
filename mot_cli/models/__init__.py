"""From other people's files to a model, and the lossless changes to one."""
