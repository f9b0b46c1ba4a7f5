"""The Triton backends of the ops of the same names."""
