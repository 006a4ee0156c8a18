"""What `task=` runs. Wiring only."""
