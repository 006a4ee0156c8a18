"""Plain classifiers of encoded rows."""
