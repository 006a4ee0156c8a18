"""What people read: the terminal, plots, HTML reports, summaries and W&B."""
