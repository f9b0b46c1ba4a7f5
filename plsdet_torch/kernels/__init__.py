"""Hot leaf operations. Each has a torch form that defines it, and fused forms that match it."""
