"""Dataset preparation: downloads, labels, column and class roles, and splits."""
