"""Image features as batched tensor operations, shared by training and detection."""
