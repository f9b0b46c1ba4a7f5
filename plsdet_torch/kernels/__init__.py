"""Hot operations. Each is defined by torch code, and has fused backends that match it."""
