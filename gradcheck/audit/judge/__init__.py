"""Decide whether a bound network is right. This runs in the child, on NumPy alone."""
