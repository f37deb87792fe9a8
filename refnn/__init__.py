"""A reference network."""
