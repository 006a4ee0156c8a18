"""Detection metrics, fidelity of synthetic rows, and statistics over seeds."""
