"""Flow classifiers with a common scikit-learn interface."""
