"""Conversion between tables, feature matrices and network inputs."""
