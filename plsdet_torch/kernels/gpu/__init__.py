"""Triton forms of the leaves of the same names."""
