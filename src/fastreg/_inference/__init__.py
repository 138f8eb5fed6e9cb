"""Covariances, tests and tables."""
