"""The CNN-PatchTST paper's experiments on a drive, scored both its way and fairly."""
