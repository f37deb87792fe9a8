"""Audit a submission as it was handed in."""
