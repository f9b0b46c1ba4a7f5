"""How operations run on a device: their backends, memory, threads and compaction."""
